#include "data/corpus/repeats.h"

#include <unordered_map>

#include "data/storage/content_hash.h"

namespace trainyard::data {
namespace {

constexpr unsigned kBucketBits = 8;
constexpr std::size_t kDocumentsInBlock = 1024;

}  // namespace

RepeatFinder::RepeatFinder() : buckets_(1U << kBucketBits) {}

// Equal documents are cut into equal pieces.
void RepeatFinder::add(const Piece& piece, std::int64_t label) {
  hash_ = hash_to_number(piece.text, piece.starts_document ? 1 : hash_);
  if (!piece.ends_document) return;
  Bucket& bucket = buckets_[hash_ >> (64 - kBucketBits)];
  bucket.latest.push_back({hash_, label});
  if (bucket.latest.size() < kDocumentsInBlock) return;

  if (!blocks_) blocks_.emplace(File::temporary());
  const std::string_view block(reinterpret_cast<const char*>(bucket.latest.data()),
                               kDocumentsInBlock * sizeof(Document));
  blocks_->append(block);
  bucket.block_offsets.push_back(stored_bytes_);
  stored_bytes_ += block.size();
  bucket.latest.clear();
}

void RepeatFinder::visit(
    const std::function<void(std::int64_t first, std::int64_t later)>& visitor) const {
  std::vector<Document> block(kDocumentsInBlock);
  for (const Bucket& bucket : buckets_) {
    std::unordered_map<std::uint64_t, std::int64_t> first_labels;
    const auto go_through = [&](const std::vector<Document>& documents) {
      for (const auto& [hash, label] : documents) {
        const auto [first, is_new] = first_labels.try_emplace(hash, label);
        if (!is_new) visitor(first->second, label);
      }
    };
    for (const std::uint64_t offset : bucket.block_offsets) {
      blocks_.value().read_at(offset, std::as_writable_bytes(std::span(block)));
      go_through(block);
    }
    go_through(bucket.latest);
  }
}

}  // namespace trainyard::data
