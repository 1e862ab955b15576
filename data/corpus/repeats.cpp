#include "data/corpus/repeats.h"

#include <algorithm>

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

void RepeatFinder::visit(const std::function<void(std::span<const Document>)>& visitor) const {
  for (const Bucket& bucket : buckets_) {
    std::vector<Document> all = bucket.latest;
    for (const std::uint64_t offset : bucket.block_offsets) {
      all.resize(all.size() + kDocumentsInBlock);
      blocks_.value().read_at(offset,
                              std::as_writable_bytes(std::span(all).last(kDocumentsInBlock)));
    }
    std::ranges::sort(all);
    for (auto first = all.begin(); first != all.end();) {
      const auto end = std::find_if(first, all.end(),
                                    [&](const Document& one) { return one.hash != first->hash; });
      if (end - first > 1) visitor({first, end});
      first = end;
    }
  }
}

}  // namespace trainyard::data
