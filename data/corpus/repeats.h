#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "data/corpus/pieces.h"
#include "data/storage/files.h"

namespace trainyard::data {

// Finds equal documents by a hash of 64 bits. What does not fit a few megabytes waits in a
// temporary file.
class RepeatFinder {
 public:
  struct Document {
    std::uint64_t hash;
    std::int64_t label;  // the caller's own

    auto operator<=>(const Document&) const = default;
  };

  RepeatFinder();

  // The label counts at a document's last piece.
  void add(const Piece& piece, std::int64_t label);
  // Each set of two or more equal documents, by rising label.
  void visit(const std::function<void(std::span<const Document>)>& visitor) const;

 private:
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
