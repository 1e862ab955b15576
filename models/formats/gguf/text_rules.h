#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "models/formats/gguf/description.h"

namespace trainyard::models::gguf {

// llama.cpp reads no normalizer or pre-tokenizer from a file, and picks built-in ones by name.
struct TextRules {
  std::string pre_tokenizer;  // for byte-level BPE; empty for SentencePiece's kind
  // SentencePiece's kind: a space goes before the text, and after each added token.
  bool adds_space = false;
  bool adds_space_only_first = false;  // ours does not, after those tokens
  bool splits_at_spaces = false;
};

// From the fields of a tokenizer.json.
TextRules find_text_rules(const nlohmann::json& fields, Description& description);

[[noreturn]] void refuse_tokenizer(const std::string& reason);

}  // namespace trainyard::models::gguf
