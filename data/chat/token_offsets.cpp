#include "data/chat/token_offsets.h"

#include <utility>

#include "data/text/white_space.h"

namespace trainyard::data {
namespace {

std::string spelled(const Tokenizer& tokenizer, std::span<const Token> tokens) {
  std::string bytes;
  for (const Token token : tokens) bytes += tokenizer.spelling_of(token);
  return bytes;
}

// Takes off `rest` as many characters other than spaces as `piece` has, and then at most as many
// spaces as it ends with.
void skip_like(std::string_view piece, std::string_view& rest) {
  const std::size_t last_spaces = piece.size() - trim_end(piece).size();
  for (piece = trim(piece); !piece.empty(); piece = trim_start(piece)) {
    take_character(piece);
    rest = trim_start(rest);
    if (!rest.empty()) take_character(rest);
  }
  rest.remove_prefix(std::min(last_spaces, rest.size() - trim_start(rest).size()));
}

// The same places in what the tokens spell. Each piece is normalized as the whole has been.
std::vector<std::size_t> offsets_in(std::string_view all, const Tokenizer& tokenizer,
                                    std::string_view text, std::vector<std::size_t> offsets) {
  if (all == text) return offsets;
  std::string_view rest = all;
  std::size_t done = 0;
  for (std::size_t& offset : offsets) {
    const std::string_view piece = text.substr(done, offset - done);
    skip_like(spelled(tokenizer, tokenizer.encode(piece, TextKind::kMarkup)), rest);
    done = std::exchange(offset, all.size() - rest.size());
  }
  return offsets;
}

}  // namespace

std::vector<std::size_t> tokens_before(const Tokenizer& tokenizer, std::string_view text,
                                       std::span<const Token> tokens,
                                       const std::vector<std::size_t>& offsets) {
  std::vector<std::size_t> counts;
  std::size_t count = 0;
  std::size_t bytes = 0;
  for (const std::size_t offset :
       offsets_in(spelled(tokenizer, tokens), tokenizer, text, offsets)) {
    while (count < tokens.size() && bytes + tokenizer.spelling_of(tokens[count]).size() <= offset)
      bytes += tokenizer.spelling_of(tokens[count++]).size();
    counts.push_back(count);
  }
  return counts;
}

}  // namespace trainyard::data
