#include "data/shards/token_stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "data/storage/stored_json.h"

namespace trainyard::data {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StreamFacts, documents, bytes, tokens, targets, vocabulary,
                                   end_of_text, hash)

namespace {

constexpr StoredFormat kIndexFormat{"trainyard-tokens", kShardVersion};
constexpr const char* kIndexFile = "index.json";

template <class T>
std::string_view as_text(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string shard_name(std::int64_t index) { return fmt::format("shard-{:05}.h5", index); }

}  // namespace

TokenStreamWriter::TokenStreamWriter(std::filesystem::path folder, std::int64_t vocabulary,
                                     Token end_of_text, std::size_t shard_tokens)
    : folder_(std::move(folder)),
      shard_tokens_(shard_tokens),
      facts_{.vocabulary = vocabulary, .end_of_text = end_of_text} {}

void TokenStreamWriter::append(std::span<const Token> tokens, std::int64_t text_bytes) {
  if (!std::exchange(inside_document_, true)) {
    document_offsets_.push_back(waiting_.size());
    ++facts_.documents;
  }
  facts_.bytes += text_bytes;
  facts_.tokens += std::ssize(tokens);
  for (const Token token : tokens) {
    waiting_.push_back(token);
    if (waiting_.size() == shard_tokens_) write_waiting();
  }
}

void TokenStreamWriter::end_document() {
  append({&facts_.end_of_text, 1}, 0);
  inside_document_ = false;
}

void TokenStreamWriter::add_example(std::span<const Token> tokens,
                                    std::span<const std::uint8_t> is_target,
                                    std::int64_t response_bytes) {
  facts_.targets += std::ranges::count(is_target, 1);
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    waiting_mask_.push_back(is_target[at]);
    append(tokens.subspan(at, 1), at == 0 ? response_bytes : 0);
  }
  inside_document_ = false;
}

void TokenStreamWriter::write_waiting() {
  write_shard(folder_ / shard_name(shards_++),
              {waiting_, document_offsets_, facts_.vocabulary, facts_.end_of_text, waiting_mask_});
  hash_.add(as_text(waiting_));
  if (!waiting_mask_.empty()) {
    hash_.add(as_text(waiting_mask_));
    hash_.add(as_text(document_offsets_));
  }
  waiting_.clear();
  waiting_mask_.clear();
  document_offsets_.clear();
}

void TokenStreamWriter::finish() {
  if (!waiting_.empty()) write_waiting();
  facts_.hash = hash_.digest();
  nlohmann::json index = facts_;
  index["shards"] = shards_;
  write_stored_json(folder_ / kIndexFile, kIndexFormat, index);
}

TokenStream::TokenStream(std::filesystem::path folder) : folder_(std::move(folder)) {
  const nlohmann::json index = read_stored_json(folder_ / kIndexFile, kIndexFormat);
  std::int64_t shards = 0;
  try {
    index.get_to(facts_);
    index.at("shards").get_to(shards);
  } catch (const nlohmann::json::exception&) {
    throw DamagedFile((folder_ / kIndexFile).string() + ": is damaged");
  }
  std::int64_t end = 0;
  for (std::int64_t shard = 0; shard < shards; ++shard) {
    const std::filesystem::path file = folder_ / shard_name(shard);
    if (!std::filesystem::exists(file)) throw DamagedFile(file.string() + ": is missing");
    ends_.push_back(end += shards_.emplace_back(file).size());
  }
  if (end != facts_.tokens)
    throw DamagedFile(folder_.string() + ": the shards do not match their index");
}

bool TokenStream::is_intact() const {
  constexpr std::int64_t kBlock = 1 << 16;
  ContentHash hash;
  std::vector<Token> block;
  for (const ShardReader& shard : shards_) {
    for (std::int64_t first = 0; first < shard.size(); first += kBlock) {
      block.resize(std::min(kBlock, shard.size() - first));
      shard.read(first, block);
      hash.add(as_text(block));
    }
    if (!shard.has_mask()) continue;
    std::vector<std::uint8_t> mask(shard.size());
    shard.read_mask(0, mask);
    hash.add(as_text(mask));
    hash.add(as_text(shard.document_offsets()));
  }
  return hash.digest() == facts_.hash;
}

template <class T>
void TokenStream::read_across_shards(std::int64_t first, std::span<T> into,
                                     void (ShardReader::*read)(std::int64_t, std::span<T>)
                                         const) const {
  if (first < 0 || first + std::ssize(into) > size())
    throw std::out_of_range("past the token stream");
  for (auto end = std::ranges::upper_bound(ends_, first); !into.empty(); ++end) {
    const ShardReader& shard = shards_[end - ends_.begin()];
    const std::int64_t count = std::min(std::ssize(into), *end - first);
    (shard.*read)(first - (*end - shard.size()), into.first(count));
    first += count;
    into = into.subspan(count);
  }
}

void TokenStream::read_mask(std::int64_t first, std::span<std::uint8_t> into) const {
  read_across_shards(first, into, &ShardReader::read_mask);
}

std::vector<std::int64_t> TokenStream::document_starts() const {
  std::vector<std::int64_t> starts;
  for (std::size_t shard = 0; shard < shards_.size(); ++shard) {
    for (const std::uint64_t offset : shards_[shard].document_offsets())
      starts.push_back(ends_[shard] - shards_[shard].size() + static_cast<std::int64_t>(offset));
  }
  return starts;
}

void TokenStream::read(std::int64_t first, std::span<Token> into) const {
  std::span<Token> rest = into;
  if (first == -1 && !rest.empty()) {
    rest[0] = facts_.end_of_text;
    rest = rest.subspan(1);
    first = 0;
  }
  read_across_shards(first, rest, &ShardReader::read);
  // The kernels index with these unchecked.
  if (std::ranges::any_of(into,
                          [&](Token token) { return token < 0 || token >= facts_.vocabulary; })) {
    throw DamagedFile(
        folder_.string() +
        ": holds a token outside the vocabulary; delete the folder to have it rebuilt");
  }
}

}  // namespace trainyard::data
