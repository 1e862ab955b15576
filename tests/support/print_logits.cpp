// print_logits BASE [ADAPTER...] < ids.json: the logits after each token, to compare with others'.
// "whole" reads each prefix afresh, and "cached" reads one token at a time through the cache.
#include <ATen/ATen.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "models/formats/model_folder.h"

int main(int count, char** arguments) {
  using trainyard::models::KvCache;
  const auto model =
      trainyard::models::load_for_inference({arguments[1], {arguments + 2, arguments + count}}, {});
  const at::Tensor tokens = at::tensor(nlohmann::json::parse(std::cin).get<std::vector<int>>());
  const auto logits_after = [&](std::int64_t length, KvCache& cache) -> nlohmann::json {
    if (!model->can_extend(cache)) cache.clear();
    const at::Tensor logits = model->next_logits(tokens.slice(0, cache.length(), length), cache);
    return std::span(logits.const_data_ptr<float>(), logits.numel());
  };
  nlohmann::json rows;
  KvCache growing(model->spec().layers, tokens.numel());
  for (std::int64_t length = 1; length <= tokens.numel(); ++length) {
    KvCache empty(model->spec().layers, length);
    rows["whole"].push_back(logits_after(length, empty));
    rows["cached"].push_back(logits_after(length, growing));
  }
  std::cout << rows;
}
