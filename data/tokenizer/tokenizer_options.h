#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>

#include "data/tokenizer/codec.h"

// Changes to a tokenizer that are made in its tokenizer.json, so that the saved one has them too.
// Each returns the codec itself if there is nothing to change.
namespace trainyard::data {

using SharedCodec = std::shared_ptr<const Codec>;

// A name that the vocabulary has keeps its id.
SharedCodec with_special_tokens(const SharedCodec& codec, const std::vector<std::string>& names);

// As transformers 5 applies add_prefix_space and legacy of a tokenizer_config.json, which depends
// on its tokenizer_class and on the model's type.
SharedCodec with_prefix_options(const SharedCodec& codec, const nlohmann::json& settings,
                                const nlohmann::json& model_type);

}  // namespace trainyard::data
