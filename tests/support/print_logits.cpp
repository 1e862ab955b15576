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
  const auto tokens = nlohmann::json::parse(std::cin).get<std::vector<std::int32_t>>();
  const auto logits_after = [&](std::int64_t length, KvCache& cache) -> nlohmann::json {
    if (!model->has_same_keys(cache.length(0), length)) cache.set_length(0, 0);
    const std::array row{std::span(tokens).first(length).subspan(cache.length(0))};
    const at::Tensor logits = model->next_logits(cache, 0, row);
    return std::span(logits.const_data_ptr<float>(), logits.numel());
  };
  nlohmann::json rows;
  KvCache growing(model->spec().layers, 1);
  for (std::int64_t length = 1; length <= std::ssize(tokens); ++length) {
    KvCache empty(model->spec().layers, 1);
    rows["whole"].push_back(logits_after(length, empty));
    rows["cached"].push_back(logits_after(length, growing));
  }
  std::cout << rows;
}
