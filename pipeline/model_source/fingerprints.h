#pragma once

#include "data/tokenizer/tokenizer.h"
#include "models/formats/model_config.h"

// Hashes of a model's files. A process reads each file once, for as long as it stays the same.
namespace trainyard {

std::string weights_fingerprint(const models::ModelFiles& files);
// Of the base's config.json.
std::string config_fingerprint(const models::ModelFiles& files);
// Of the configs, the weights and the tokenizer.
std::string model_fingerprint(const models::ModelFiles& files, const data::Tokenizer& tokenizer);

}  // namespace trainyard
