// llama_greedy MODEL COUNT TOKEN...: prints the logits after the tokens, and then COUNT greedy
// tokens, a line each. llama.cpp's own programs fail on a random model's invalid UTF-8.
#include <llama.h>

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

int main(int count, char** words) {
  ggml_backend_load_all();
  llama_model* model = llama_model_load_from_file(words[1], llama_model_default_params());
  if (model == nullptr) return 1;
  llama_context_params options = llama_context_default_params();
  options.n_ctx = 256;
  options.n_threads = options.n_threads_batch = 1;
  options.type_k = options.type_v = GGML_TYPE_F32;
  options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  llama_context* context = llama_init_from_model(model, options);
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));

  std::vector<llama_token> unseen;
  for (int word = 3; word < count; ++word) unseen.push_back(std::stoi(words[word]));
  for (int step = 0; step < std::stoi(words[2]); ++step) {
    const llama_batch batch = llama_batch_get_one(unseen.data(), static_cast<int>(unseen.size()));
    if (llama_decode(context, batch) != 0) return 1;
    const float* logits = llama_get_logits_ith(context, -1);
    for (int token = 0; step == 0 && token < vocabulary; ++token) std::cout << logits[token] << ' ';
    unseen = {static_cast<llama_token>(std::max_element(logits, logits + vocabulary) - logits)};
    std::cout << '\n' << unseen[0];
  }
}
