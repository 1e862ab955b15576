#include "data/shards/token_stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "data/storage/checksums.h"

namespace trainyard::data {
namespace {

constexpr std::int64_t kScanTokens = 1 << 16;  // read at a time

template <class T>
std::string_view as_text(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace

void to_json(nlohmann::json& fields, const StreamFacts& facts) {
  fields = {{"documents", facts.documents},
            {"bytes", facts.bytes},
            {"tokens", facts.tokens},
            {"targets", facts.targets},
            {"vocabulary", facts.vocabulary},
            {"end_of_text", facts.end_of_text},
            {"source_tokens", facts.source_tokens},
            {"hash", facts.hash}};
  if (!facts.warnings.lines().empty()) fields["warnings"] = facts.warnings;
  if (facts.pairs > 0) fields["pairs"] = facts.pairs;
}

void from_json(const nlohmann::json& fields, StreamFacts& facts) {
  facts = {fields.at("documents"),     fields.at("bytes"),      fields.at("tokens"),
           fields.at("targets"),       fields.at("vocabulary"), fields.at("end_of_text"),
           fields.at("source_tokens"), fields.at("hash")};
  if (fields.contains("warnings")) fields["warnings"].get_to(facts.warnings);
  facts.pairs = fields.value("pairs", std::int64_t{0});
}

std::string shard_name(std::int64_t index) { return fmt::format("shard-{:05}.h5", index); }

bool is_shard_name(const std::string& name) {
  return name.starts_with("shard-") && name.ends_with(".h5");
}

void add_shard_to(ContentHash& hash, const ShardReader& shard) {
  std::vector<Token> block;
  for (std::int64_t first = 0; first < shard.size(); first += kScanTokens) {
    block.resize(std::min(kScanTokens, shard.size() - first));
    shard.read(first, block);
    hash.add(as_text(block));
  }
  if (!shard.has_mask()) return;
  std::vector<std::uint8_t> mask(shard.size());
  shard.read_mask(0, mask);
  hash.add(as_text(mask));
  hash.add(as_text(shard.document_offsets()));
}

TokenStream::TokenStream(std::filesystem::path folder) : folder_(std::move(folder)) {
  if (!std::filesystem::exists(folder_)) {
    throw DamagedFile(folder_.string() +
                      ": was deleted from the cache; run the same command again, which prepares it "
                      "again and goes on");
  }
  const nlohmann::json index = read_stored_json(folder_ / kIndexFile, kIndexFormat);
  in_use_ = std::make_shared<FileLock>(folder_ / kIndexFile, FileLock::Kind::kShared);
  in_use_->lock();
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
  const std::vector<std::int64_t>& sources = facts_.source_tokens;
  if (end != facts_.tokens || end != std::reduce(sources.begin(), sources.end()))
    throw DamagedFile(folder_.string() + ": the shards do not match their index");
}

std::vector<std::filesystem::path> TokenStream::files() const {
  std::vector<std::filesystem::path> all{folder_ / kIndexFile};
  for (std::int64_t shard = 0; shard < std::ssize(shards_); ++shard)
    all.push_back(folder_ / shard_name(shard));
  return all;
}

bool TokenStream::is_intact() const {
  const nlohmann::json index = read_stored_json(folder_ / kIndexFile, kIndexFormat);
  if (index.contains("checksums"))
    return index["checksums"] == checksums_of(folder_, is_shard_name);
  ContentHash hash;
  for (const ShardReader& shard : shards_) add_shard_to(hash, shard);
  return hash.digest() == facts_.hash;
}

Token TokenStream::largest_token() const {
  Token largest = facts_.end_of_text;
  std::vector<Token> block;
  for (std::int64_t first = 0; first < size(); first += kScanTokens) {
    block.resize(std::min(kScanTokens, size() - first));
    read(first, block);
    largest = std::max(largest, std::ranges::max(block));
  }
  return largest;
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

ExampleTally TokenStream::tally_examples() const {
  std::vector<std::int64_t> lengths = document_starts();
  lengths.push_back(size());
  std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  lengths.erase(lengths.begin());
  return {lengths, facts_.targets, facts_.warnings};
}

}  // namespace trainyard::data
