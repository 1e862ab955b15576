// print_logits FOLDER < ids.json: the logits after each token, for comparing with transformers.
#include <ATen/ATen.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "models/folder/model_folder.h"

int main(int, char** arguments) {
  const auto model = trainyard::models::load_for_inference(arguments[1], {});
  const at::Tensor tokens = at::tensor(nlohmann::json::parse(std::cin).get<std::vector<int>>());
  nlohmann::json rows;
  for (std::int64_t length = 1; length <= tokens.numel(); ++length) {
    trainyard::layers::KvCache cache(model->spec().layers, length);
    const at::Tensor logits = model->next_logits(tokens.narrow(0, 0, length).unsqueeze(0), cache);
    rows.push_back(std::span(logits.const_data_ptr<float>(), logits.numel()));
  }
  std::cout << rows;
}
