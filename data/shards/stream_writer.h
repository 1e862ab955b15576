#pragma once

#include <functional>

#include "data/shards/token_stream.h"

namespace trainyard::data {

// Fills a folder with a token stream. Shards that an earlier writer has finished there are kept.
class TokenStreamWriter {
 public:
  static constexpr std::int64_t kShardTokens = 1 << 24;

  TokenStreamWriter(std::filesystem::path folder, std::int64_t vocabulary, Token end_of_text,
                    std::int64_t shard_tokens = kShardTokens);

  // It is called before shards are recorded as finished, and may throw.
  void set_input_check(std::function<void()> check) { check_input_ = std::move(check); }
  // A place in the caller's input that it could start from again.
  void set_bookmark(std::int64_t place);
  // Before any is set: where the caller must start, which is 0 unless shards were kept.
  [[nodiscard]] std::int64_t bookmark() const { return bookmark_.place; }

  // Sources come in rising order.
  void append(std::span<const Token> tokens, std::int64_t text_bytes, std::size_t source = 0);
  void end_document();
  void add_example(std::span<const Token> tokens, std::span<const std::uint8_t> is_target,
                   std::int64_t response_bytes, std::size_t source = 0);
  // The latest example is a chosen response, and the next one its rejected one.
  void count_pair() { ++facts_.pairs; }
  [[nodiscard]] ExampleWarnings& warnings() { return facts_.warnings; }
  void finish();

  struct Bookmark {
    std::int64_t place = 0;
    StreamFacts facts;
    bool inside_document = false;
  };

 private:
  void take_over_shards();
  void store(std::span<const Token> tokens, std::span<const std::uint8_t> is_target,
             std::size_t source);
  void write_waiting();

  std::filesystem::path folder_;
  std::int64_t shard_tokens_;
  std::function<void()> check_input_ = [] {};
  StreamFacts facts_;
  bool inside_document_ = false;
  Bookmark bookmark_;
  std::int64_t shards_ = 0;
  ContentHash hash_;
  std::vector<Token> waiting_;
  std::vector<std::uint8_t> waiting_mask_;
  std::vector<std::uint64_t> document_offsets_;
};

}  // namespace trainyard::data
