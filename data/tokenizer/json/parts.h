#pragma once

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

// What the readers of tokenizer.json's parts share.
namespace trainyard::data {

[[noreturn]] inline void refuse_unsupported(const std::string& what) {
  throw std::invalid_argument(what +
                              " is not supported; the tokenizer must be BPE of the kind that "
                              "GPT-2, Llama, Qwen, Mistral, Gemma, Phi, OLMo or SmolLM uses");
}

// A part that may be null, one step, or a Sequence whose steps are in the field `list`.
inline std::vector<nlohmann::json> steps_of(const nlohmann::json& part, const char* list) {
  if (part.is_null()) return {};
  if (part.at("type") != "Sequence") return std::vector<nlohmann::json>(1, part);
  std::vector<nlohmann::json> steps;
  for (const nlohmann::json& item : part.at(list)) {
    for (nlohmann::json& step : steps_of(item, list)) steps.push_back(std::move(step));
  }
  return steps;
}

}  // namespace trainyard::data
