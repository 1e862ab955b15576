// A model's tensors under llama.cpp's names, and changed as its graphs expect them.
#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "models/families/registry.h"
#include "models/formats/gguf/description.h"
#include "models/formats/model_weights.h"
#include "models/layers/language_model.h"
#include "models/ops/rope.h"

namespace trainyard::models::gguf {
namespace {

using Names = std::map<std::string, std::string>;

// By our names inside a block. Where two share one, the family has the later of them.
Names block_modules(const TensorNames& ours) {
  Names names;
  names[ours.norm_before_attention] = "attn_norm";
  names[ours.norm_before_mlp] = "ffn_norm";
  names[ours.norm_after_attention] = "post_attention_norm";
  names[ours.norm_after_mlp] = "post_ffw_norm";
  const std::string attention = ours.attention + ".";
  names[attention + ours.qkv.front()] = "attn_qkv";
  for (std::size_t part = 0; ours.qkv.size() == 3 && part < 3; ++part)
    names[attention + ours.qkv[part]] = fmt::format("attn_{}", "qkv"[part]);
  names[attention + ours.attention_output] = "attn_output";
  names[attention + ours.query_norm] = "attn_q_norm";
  names[attention + ours.key_norm] = "attn_k_norm";
  names[ours.mlp + "." + ours.up.front()] = "ffn_gate";
  names[ours.mlp + "." + ours.up.back()] = "ffn_up";
  names[ours.mlp + "." + ours.down] = "ffn_down";
  return names;
}

Names all_modules(const ModelSpec& spec) {
  const TensorNames& ours = spec.names;
  Names names{{ours.decoder + "." + ours.token_embedding, "token_embd"},
              {ours.decoder + "." + ours.position_embedding, "position_embd"},
              {ours.decoder + "." + ours.last_norm, "output_norm"},
              {ours.head, "output"}};
  for (const auto& [our, their] : block_modules(ours)) {
    for (std::int64_t layer = 0; layer < spec.layers; ++layer) {
      names[fmt::format("{}.{}.{}.{}", ours.decoder, ours.blocks, layer, our)] =
          fmt::format("blk.{}.{}", layer, their);
    }
  }
  return names;
}

// Our RoPE pairs a head's two halves, and theirs pairs neighbours.
at::Tensor interleaved(const at::Tensor& rows, std::int64_t head_width) {
  return rows.unflatten(0, {-1, 2, head_width / 2}).transpose(1, 2).flatten(0, 2);
}

// llama.cpp tells Gemma 3 27B by its depth, and has that model's query_pre_attn_scalar built in.
double their_attention_scale(const ModelSpec& spec) {
  constexpr std::int64_t kLayersOf27B = 62;
  return 1 / std::sqrt(spec.layers == kLayersOf27B ? spec.width / spec.heads : spec.head_width());
}

at::Tensor converted(at::Tensor values, const ModelSpec& spec, const Parameter& parameter,
                     const std::string& module) {
  const BlockSpec& block = spec.blocks.at(parameter.layer.value_or(spec.layers - 1));
  if (parameter.role == ParameterRole::kNorm && block.norm == NormKind::kZeroCenteredRms)
    values += 1;
  if (module.ends_with(".attn_q_norm") && block.attention.scale)
    values *= *block.attention.scale / their_attention_scale(spec);
  const bool turns = module.ends_with(".attn_q") || module.ends_with(".attn_k");
  return turns && family_of(spec).gguf.interleaves_rope ? interleaved(values, spec.head_width())
                                                        : values;
}

// What each pair's frequency is divided by.
void add_rope_factors(const ModelSpec& spec, std::vector<LazyTensor>& tensors) {
  const std::optional<ops::RopeSpec>& rope = spec.blocks.front().attention.rope;
  const auto add = [&](const char* name, bool is_long) {
    const std::int64_t width = rope->rotary_width(spec.head_width());
    at::Tensor factors = ops::frequencies_of({.theta = rope->theta}, width, false) /
                         ops::frequencies_of(*rope, width, is_long);
    tensors.push_back({name, {width / 2}, [factors] { return factors; }});
  };
  if (rope && rope->scaling == ops::RopeScaling::kLlama3) add("rope_freqs.weight", false);
  if (rope && rope->scaling == ops::RopeScaling::kLongRope) {
    add("rope_factors_short.weight", false);
    add("rope_factors_long.weight", true);
  }
}

}  // namespace

void write_model(const std::filesystem::path& file, const ModelFiles& files,
                 const Description& description, Type type, const std::string& source) {
  const ModelWeights weights(files);
  const ModelSpec& spec = weights.stored().merged;
  const ParameterLayout layout = LanguageModel::layout_of(spec);
  const Names modules = all_modules(spec);
  std::vector<LazyTensor> tensors;
  for (const Parameter& parameter : layout.parameters()) {
    const std::size_t dot = parameter.name.rfind('.');
    const std::string& module = modules.at(parameter.name.substr(0, dot));
    tensors.push_back({module + parameter.name.substr(dot), parameter.shape, [&] {
                         const at::Tensor values = at::empty(parameter.shape, at::kFloat);
                         weights.read_into(spec, parameter, values);
                         return converted(values, spec, parameter, module);
                       }});
  }
  if (spec.tie_embeddings && family_of(spec).gguf.needs_head)
    tensors.push_back({"output.weight", tensors.front().shape, tensors.front().make});
  add_rope_factors(spec, tensors);
  write_file(file, description.metadata, tensors, type, source);
}

}  // namespace trainyard::models::gguf
