#include "models/layers/mup.h"

#include <cmath>

namespace trainyard::models {
namespace {

bool lies_in(const Parameter& parameter, const std::string& module) {
  return parameter.name.find("." + module + ".") != std::string::npos;
}

// Gemma multiplies its embedding by sqrt(width), which this undoes beyond the base width.
double embedding_multiplier(const ModelSpec& spec) {
  return spec.embedding_scale == 1 ? 1 : 1 / std::sqrt(spec.mup.width);
}

// Q and K each take the root of the scores' multiplier. V shares their tensor, so it gets that too,
// and the output projection undoes it.
double multiplier_in_attention(const ModelSpec& spec, const Parameter& parameter) {
  const double root = std::pow(spec.mup.head_width, -0.25);
  if (spec.blocks[parameter.layer.value()].attention.qk_norm != QkNorm::kNone)
    return parameter.role == ParameterRole::kNorm ? root : 1;
  if (!lies_in(parameter, spec.names.attention_output)) return root;
  return parameter.role == ParameterRole::kBias ? 1 : 1 / root;
}

// The last norm takes the logits' multiplier, since the head may be the embedding.
double multiplier_of(const ModelSpec& spec, const Parameter& parameter) {
  if (parameter.layer)
    return lies_in(parameter, spec.names.attention) ? multiplier_in_attention(spec, parameter) : 1;
  if (parameter.name == spec.embedding_name()) return embedding_multiplier(spec);
  if (!lies_in(parameter, spec.names.last_norm)) return 1;
  return 1 / spec.mup.width / (spec.tie_embeddings ? embedding_multiplier(spec) : 1);
}

}  // namespace

void apply_mup(const ModelSpec& spec, Parameter& parameter) {
  const double multiplier = multiplier_of(spec, parameter);
  const double fan_in = parameter.role == ParameterRole::kBlockMatrix ? spec.mup.width : 1;
  parameter.initial.deviation *= multiplier / std::sqrt(fan_in);
  // Every gain starts at 1, also one that is stored as 1 less.
  if (parameter.role == ParameterRole::kNorm) parameter.initial.mean += multiplier - 1;
  // An update's spectral norm grows with the width under Adam, and with its root under our Muon.
  parameter.lr_scale = {.adam = multiplier / fan_in, .muon = multiplier / std::sqrt(fan_in)};
}

}  // namespace trainyard::models
