#pragma once

#include "data/tokenizer/codec.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

// A SentencePiece model as the tokenizer.json that gives the same ids.
namespace trainyard::data {

// SentencePiece writes a space as this character, and so would turn a real one into a space.
constexpr std::string_view kSpaceMark = "\u2581";

// Throws std::invalid_argument for a model that has no such form.
void check_can_export(std::string_view serialized);

// The tokens hold real spaces, so that with `keeps_space_mark` that character falls back to bytes.
std::string export_as_json(const sentencepiece::SentencePieceProcessor& processor,
                           const Codec& codec, bool keeps_space_mark);

}  // namespace trainyard::data
