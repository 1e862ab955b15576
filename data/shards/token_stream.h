#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/shards/example_tally.h"
#include "data/shards/shard_file.h"
#include "data/storage/content_hash.h"
#include "data/storage/file_lock.h"
#include "data/storage/stored_json.h"

// A split's documents one after the other, each closed by EOS, in a folder of
// shards with an index. In a stream of examples, a mask says which tokens are targets.
namespace trainyard::data {

struct StreamFacts {
  std::int64_t documents = 0;
  std::int64_t bytes = 0;  // of the text; in examples, of the responses
  std::int64_t tokens = 0;
  std::int64_t targets = 0;  // of examples
  std::int64_t vocabulary = 0;
  Token end_of_text = 0;
  std::vector<std::int64_t> source_tokens;  // of each source that has a weight, else of the whole
  std::string hash;  // of the tokens; in examples, also of the masks and starts
  ExampleWarnings warnings = {};
  std::int64_t pairs = 0;  // for DPO: each is two documents, the chosen one first
};

void to_json(nlohmann::json& fields, const StreamFacts& facts);
void from_json(const nlohmann::json& fields, StreamFacts& facts);

constexpr StoredFormat kIndexFormat{"trainyard-tokens", kShardVersion};
constexpr const char* kIndexFile = "index.json";

bool is_shard_name(const std::string& name);
std::string shard_name(std::int64_t index);
// For StreamFacts::hash.
void add_shard_to(ContentHash& hash, const ShardReader& shard);

class TokenStream {
 public:
  // Throws DamagedFile.
  explicit TokenStream(std::filesystem::path folder);

  [[nodiscard]] const StreamFacts& facts() const { return facts_; }
  [[nodiscard]] std::int64_t size() const { return facts_.tokens; }
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] std::vector<std::filesystem::path> files() const;
  // Reads all shards, to compare them with their checksums, or in an older index the tokens' hash.
  [[nodiscard]] bool is_intact() const;
  // Reads all tokens. EOS counts even in an empty stream, as it stands at position -1.
  [[nodiscard]] Token largest_token() const;
  // Position -1 holds EOS, so that the first token has a context too.
  void read(std::int64_t first, std::span<Token> into) const;

  [[nodiscard]] bool holds_examples() const { return facts_.targets > 0; }
  [[nodiscard]] bool holds_pairs() const { return facts_.pairs > 0; }
  void read_mask(std::int64_t first, std::span<std::uint8_t> into) const;
  [[nodiscard]] std::vector<std::int64_t> document_starts() const;
  [[nodiscard]] ExampleTally tally_examples() const;

 private:
  template <class T>
  void read_across_shards(std::int64_t first, std::span<T> into,
                          void (ShardReader::*read)(std::int64_t, std::span<T>) const) const;

  std::filesystem::path folder_;
  std::shared_ptr<FileLock> in_use_;  // on the index, so that `clean` leaves the folder alone
  StreamFacts facts_;
  std::vector<ShardReader> shards_;
  std::vector<std::int64_t> ends_;
};

}  // namespace trainyard::data
