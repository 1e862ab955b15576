#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "data/shards/shard_file.h"
#include "data/storage/content_hash.h"

// A split's documents one after the other, each closed by the end-of-text token, in a folder of
// shards with an index. In a stream of examples, a mask says which tokens are targets.
namespace trainyard::data {

struct StreamFacts {
  std::int64_t documents = 0;
  std::int64_t bytes = 0;  // of the text; in examples, of the responses
  std::int64_t tokens = 0;
  std::int64_t targets = 0;  // of examples
  std::int64_t vocabulary = 0;
  Token end_of_text = 0;
  std::string hash;  // of the tokens; in examples, also of the masks and starts
};

class TokenStreamWriter {
 public:
  static constexpr std::size_t kShardTokens = std::size_t{1} << 24U;

  TokenStreamWriter(std::filesystem::path folder, std::int64_t vocabulary, Token end_of_text,
                    std::size_t shard_tokens = kShardTokens);

  void append(std::span<const Token> tokens, std::int64_t text_bytes);
  void end_document();
  void add_example(std::span<const Token> tokens, std::span<const std::uint8_t> is_target,
                   std::int64_t response_bytes);
  void finish();

 private:
  void write_waiting();

  std::filesystem::path folder_;
  std::size_t shard_tokens_;
  StreamFacts facts_;
  ContentHash hash_;
  std::vector<Token> waiting_;
  std::vector<std::uint8_t> waiting_mask_;
  std::vector<std::uint64_t> document_offsets_;
  std::int64_t shards_ = 0;
  bool inside_document_ = false;
};

class TokenStream {
 public:
  // Throws DamagedFile.
  explicit TokenStream(std::filesystem::path folder);

  [[nodiscard]] const StreamFacts& facts() const { return facts_; }
  [[nodiscard]] std::int64_t size() const { return facts_.tokens; }
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  // Reads all tokens, to compare them with their hash.
  [[nodiscard]] bool is_intact() const;
  // Position -1 holds an end of text, so that the first token has a context too.
  void read(std::int64_t first, std::span<Token> into) const;

  [[nodiscard]] bool holds_examples() const { return facts_.targets > 0; }
  void read_mask(std::int64_t first, std::span<std::uint8_t> into) const;
  [[nodiscard]] std::vector<std::int64_t> document_starts() const;

 private:
  template <class T>
  void read_across_shards(std::int64_t first, std::span<T> into,
                          void (ShardReader::*read)(std::int64_t, std::span<T>) const) const;

  std::filesystem::path folder_;
  StreamFacts facts_;
  std::vector<ShardReader> shards_;
  std::vector<std::int64_t> ends_;
};

}  // namespace trainyard::data
