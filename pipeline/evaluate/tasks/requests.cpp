#include "pipeline/evaluate/tasks/requests.h"

#include <algorithm>

#include "data/text/white_space.h"

namespace trainyard::tasks {

Request encode_request(const data::Tokenizer& tokenizer, std::string_view context,
                       std::string_view continuation) {
  std::vector<data::Token> whole =
      tokenizer.encode_prompt(std::string(context).append(continuation));
  // Trailing white space belongs to the continuation, whose first token may hold it.
  std::vector<data::Token> tokens = tokenizer.encode_prompt(data::trim_end(context));
  if (data::trim_end(context).empty() && whole.front() != tokens.front())
    whole.insert(whole.begin(), tokens.front());
  const std::size_t context_tokens = tokens.size();
  if (whole.size() > context_tokens) {
    tokens.insert(tokens.end(), whole.begin() + std::ssize(tokens), whole.end());
    return {tokens, context_tokens};
  }
  // The continuation has no token of its own, so the one that it has merged into is scored.
  const std::size_t shared = std::ranges::mismatch(whole, tokens).in1 - whole.begin();
  if (shared == 0) whole.insert(whole.begin(), tokenizer.conventions().begin);
  return {whole, std::max<std::size_t>(shared, 1)};
}

std::vector<Request> requests_of(const Task& task, const data::Tokenizer& tokenizer) {
  std::vector<Request> requests;
  for (const Item& item : task.items) {
    for (const std::string& continuation : item.continuations)
      requests.push_back(encode_request(tokenizer, item.context, continuation));
  }
  return requests;
}

}  // namespace trainyard::tasks
