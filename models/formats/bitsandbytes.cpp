#include "models/formats/bitsandbytes.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "data/text/json_text.h"

namespace trainyard::models {
namespace {

// A JSON object, kept as a tensor of its bytes.
nlohmann::json read_state(const std::string& name, const FileOf& file_of) {
  const SafetensorsReader& file = file_of(nf4_state_name(name));
  const at::Tensor bytes = file.read_bytes(nf4_state_name(name));
  try {
    nlohmann::json state =
        data::parse_json({static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()});
    if (!state.is_object()) throw std::invalid_argument("is not a JSON object");
    return state;
  } catch (const std::invalid_argument& error) {
    file.refuse(fmt::format("{} {}", nf4_state_name(name), error.what()));
  }
}

// The names' suffixes, and what each fills.
NamedTensors parts_of(const ops::Nf4& matrix) {
  NamedTensors parts{{"", matrix.packed},
                     {".quant_map", matrix.levels},
                     {".absmax", matrix.codes.defined() ? matrix.codes : matrix.scales}};
  if (matrix.codes.defined()) {
    parts.insert(parts.end(),
                 {{".nested_absmax", matrix.scales}, {".nested_quant_map", matrix.code_levels}});
  }
  return parts;
}

}  // namespace

std::string nf4_state_name(const std::string& name) {
  return name + ".quant_state.bitsandbytes__nf4";
}

Storage inspect_nf4(const std::string& name, at::IntArrayRef shape, const FileOf& file_of) {
  nlohmann::json state = read_state(name, file_of);
  const bool is_nested = state["nested_offset"].is_number();
  nlohmann::json expected{{"shape", shape.vec()}, {"blocksize", kernels::kNf4Block}};
  if (is_nested) expected["nested_blocksize"] = kernels::kNf4NestedBlock;
  for (const auto& [key, value] : expected.items()) {
    if (state[key] == value) continue;
    file_of(name).refuse(fmt::format("the {} of the quantized {} must be {}, but is {}", key, name,
                                     value.dump(), state[key].dump()));
  }
  for (const auto& [suffix, tensor] : parts_of(ops::Nf4::zeros(shape, is_nested, at::kMeta))) {
    const SafetensorsReader& file = file_of(name + suffix);
    if (file.bytes(name + suffix) != tensor.nbytes())
      file.refuse(fmt::format("the bytes of {}{} do not fit its matrix", name, suffix));
  }
  return is_nested ? Storage::kNf4 : Storage::kSingleNf4;
}

// As bytes, since bnb_4bit_quant_storage lets the packed values pose as any type.
void read_nf4(const std::string& name, const ops::Nf4& destination, const FileOf& file_of) {
  for (const auto& [suffix, tensor] : parts_of(destination))
    tensor.view(at::kByte).copy_(file_of(name + suffix).read_bytes(name + suffix));
  if (destination.offset.defined())
    destination.offset.fill_(read_state(name, file_of)["nested_offset"].get<double>());
}

}  // namespace trainyard::models
