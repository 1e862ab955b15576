#pragma once

#include "data/corpus/examples.h"
#include "data/tokenizer/tokenizer.h"
#include "pipeline/config/config.h"

namespace trainyard {

// The tokenizer as a model that is trained on examples of this format will have it: with their chat
// template and its stop token. It takes its own result unchanged.
data::Tokenizer tuned_tokenizer(const Config& config, const data::Tokenizer& original,
                                const std::optional<data::ExampleFormat>& format);

// Logs what a user should know of that change.
void explain_tuning(const Config& config, const data::Tokenizer& original,
                    const data::Tokenizer& tuned, const std::optional<data::ExampleFormat>& format);

}  // namespace trainyard
