#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "data/storage/files.h"
#include "data/tokenizer/tokenizer.h"

// One HDF5 file of a token stream; docs/formats.md describes it.
namespace trainyard::data {

constexpr int kShardVersion = 1;

struct ShardContent {
  std::span<const Token> tokens;
  std::span<const std::uint64_t> document_offsets;  // of the documents that start in this shard
  std::int64_t vocabulary;
  Token end_of_text;
  std::span<const std::uint8_t> is_target;  // only for examples
};

void write_shard(const std::filesystem::path& file, const ShardContent& content);

// HDF5 only says where the tokens lie. Reads then go straight to the file, from any thread.
class ShardReader {
 public:
  // Throws DamagedFile.
  explicit ShardReader(const std::filesystem::path& file);

  [[nodiscard]] std::int64_t size() const { return tokens_.size; }
  void read(std::int64_t first, std::span<Token> into) const;
  void read_mask(std::int64_t first, std::span<std::uint8_t> into) const;
  [[nodiscard]] std::vector<std::uint64_t> document_offsets() const;
  [[nodiscard]] bool has_mask() const { return mask_.size > 0; }

  // Where a dataset lies in the file.
  struct Array {
    std::uint64_t offset = 0;
    std::size_t item_bytes = 0;
    std::int64_t size = 0;
  };

 private:
  File file_;
  Array tokens_;
  Array mask_;
  Array documents_;
};

}  // namespace trainyard::data
