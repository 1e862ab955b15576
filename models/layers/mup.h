#pragma once

#include "models/layers/model_spec.h"
#include "models/parameters/parameter.h"

// The maximal update parametrization (Yang et al., 2022).
//
// muP multiplies the logits by 1 / width and the attention scores by 1 / sqrt(head_width), in
// ratios to the base model. Under Adam and Muon, a multiplier on a parameter's output equals that
// factor on its initial values and its learning rate. So the multipliers live in the weights from
// the start: the model computes as any other does, and its files need no conversion.
namespace trainyard::models {

// Scales the initial values and the learning rates of a parameter that has its full name.
void apply_mup(const ModelSpec& spec, Parameter& parameter);

}  // namespace trainyard::models
