#pragma once

#include "models/layers/model_spec.h"

// From the names that users give to the parameters of a spec. A name selects each module whose
// full name ends with it, as in peft. One that selects nothing throws std::invalid_argument.
namespace trainyard::models {

// With no names, every matrix of the blocks.
std::set<std::string> adapted_matrices(const ModelSpec& spec,
                                       const std::vector<std::string>& names);
// Embeddings, the head and norms. A tied head stands for the embedding.
std::set<std::string> also_trained(const ModelSpec& spec, const std::vector<std::string>& names);

bool is_quantized(const ModelSpec& spec);
// Keeps every matrix of the blocks in NF4, unless the spec says already which ones are.
void quantize_blocks(ModelSpec& spec);
// Freezes the blocks' matrices, the token embedding and the head, in this type.
void freeze_matrices(ModelSpec& spec, Storage type);

}  // namespace trainyard::models
