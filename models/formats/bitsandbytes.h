#pragma once

#include <functional>

#include "models/formats/safetensors.h"
#include "models/ops/nf4.h"

// How bitsandbytes stores an NF4 matrix: the packed values under the weight's name, and the rest
// under that name with suffixes.
namespace trainyard::models {

// The file that holds a tensor. The parts of one matrix may lie in different ones.
using FileOf = std::function<const SafetensorsReader&(const std::string& name)>;

// The tensor whose presence says that the matrix of this name is quantized.
std::string nf4_state_name(const std::string& name);

// Checks the matrix's description against the shape, and calls `file_of` for each of its parts.
Storage inspect_nf4(const std::string& name, at::IntArrayRef shape, const FileOf& file_of);
void read_nf4(const std::string& name, const ops::Nf4& destination, const FileOf& file_of);

}  // namespace trainyard::models
