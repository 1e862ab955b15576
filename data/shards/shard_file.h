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
};

void write_shard(const std::filesystem::path& file, const ShardContent& content);

// HDF5 only says where the tokens lie. Reads then go straight to the file, from any thread.
class ShardReader {
 public:
  // Throws DamagedFile.
  explicit ShardReader(const std::filesystem::path& file);

  [[nodiscard]] std::int64_t size() const { return size_; }
  void read(std::int64_t first, std::span<Token> into) const;

 private:
  File file_;
  std::uint64_t offset_ = 0;
  std::size_t token_bytes_ = 0;
  std::int64_t size_ = 0;
};

}  // namespace trainyard::data
