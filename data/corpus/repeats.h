#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "data/corpus/pieces.h"
#include "data/storage/files.h"

namespace trainyard::data {

// Finds equal documents by a hash of 64 bits. What does not fit a few megabytes waits in a
// temporary file.
class RepeatFinder {
 public:
  RepeatFinder();

  // The label counts at a document's last piece.
  void add(const Piece& piece, std::int64_t label);
  // Each document that equals an earlier one: the label of the first such, and its own.
  void visit(const std::function<void(std::int64_t first, std::int64_t later)>& visitor) const;

 private:
  struct Document {
    std::uint64_t hash;
    std::int64_t label;
  };

  // The documents whose hashes start with one byte.
  struct Bucket {
    std::vector<Document> latest;
    std::vector<std::uint64_t> block_offsets;
  };

  std::vector<Bucket> buckets_;
  std::optional<File> blocks_;
  std::uint64_t stored_bytes_ = 0;
  std::uint64_t hash_ = 0;  // of the document so far
};

}  // namespace trainyard::data
