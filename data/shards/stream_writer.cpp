#include "data/shards/stream_writer.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "data/storage/checksums.h"

namespace trainyard::data {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TokenStreamWriter::Bookmark, place, facts, inside_document)

namespace {

// In the index's place, so that the index replaces it in one step.
constexpr StoredFormat kProgressFormat{"trainyard-unfinished-tokens", 1};

}  // namespace

TokenStreamWriter::TokenStreamWriter(std::filesystem::path folder, std::int64_t vocabulary,
                                     Token end_of_text, std::int64_t shard_tokens)
    : folder_(std::move(folder)),
      shard_tokens_(shard_tokens),
      facts_{.vocabulary = vocabulary, .end_of_text = end_of_text},
      bookmark_{.facts = facts_} {
  try {
    take_over_shards();
  } catch (const std::exception& unusable) {
    spdlog::debug("starting at the first shard, as {}", unusable.what());
  }
}

void TokenStreamWriter::take_over_shards() {
  const nlohmann::json progress = read_stored_json(folder_ / kIndexFile, kProgressFormat);
  const std::int64_t shards = progress.at("shards");
  ContentHash hash;
  for (std::int64_t shard = 0; shard < shards; ++shard)
    add_shard_to(hash, ShardReader(folder_ / shard_name(shard)));
  if (progress.at("hash") != hash.digest()) throw DamagedFile("a shard is damaged");

  bookmark_ = progress.at("bookmark");
  facts_ = bookmark_.facts;
  inside_document_ = bookmark_.inside_document;
  shards_ = shards;
  hash_ = std::move(hash);
  spdlog::info("going on after the finished shards, which hold {} tokens", shards_ * shard_tokens_);
}

void TokenStreamWriter::set_bookmark(std::int64_t place) {
  bookmark_ = {place, facts_, inside_document_};
}

// A bookmark lies before the end of the kept shards, so some tokens come again and are only
// counted.
void TokenStreamWriter::store(std::span<const Token> tokens,
                              std::span<const std::uint8_t> is_target, std::size_t source) {
  const std::int64_t repeated = (shards_ * shard_tokens_) - facts_.tokens;
  if (!std::exchange(inside_document_, true)) {
    if (repeated <= 0) document_offsets_.push_back(waiting_.size());
    ++facts_.documents;
  }
  facts_.tokens += std::ssize(tokens);
  facts_.source_tokens.resize(source + 1);
  facts_.source_tokens.back() += std::ssize(tokens);

  for (std::int64_t at = std::max<std::int64_t>(repeated, 0); at < std::ssize(tokens);) {
    const std::int64_t end =
        std::min(std::ssize(tokens), at + shard_tokens_ - std::ssize(waiting_));
    waiting_.insert(waiting_.end(), tokens.begin() + at, tokens.begin() + end);
    if (!is_target.empty())
      waiting_mask_.insert(waiting_mask_.end(), is_target.begin() + at, is_target.begin() + end);
    at = end;
    if (std::ssize(waiting_) < shard_tokens_) continue;
    write_waiting();
    check_input_();
    write_stored_json(folder_ / kIndexFile, kProgressFormat,
                      {{"shards", shards_}, {"hash", hash_.digest()}, {"bookmark", bookmark_}});
  }
}

void TokenStreamWriter::append(std::span<const Token> tokens, std::int64_t text_bytes,
                               std::size_t source) {
  facts_.bytes += text_bytes;
  store(tokens, {}, source);
}

void TokenStreamWriter::end_document() {
  store({&facts_.end_of_text, 1}, {}, std::max<std::size_t>(facts_.source_tokens.size(), 1) - 1);
  inside_document_ = false;
}

void TokenStreamWriter::add_example(std::span<const Token> tokens,
                                    std::span<const std::uint8_t> is_target,
                                    std::int64_t response_bytes, std::size_t source) {
  facts_.targets += std::ranges::count(is_target, 1);
  facts_.bytes += response_bytes;
  store(tokens, is_target, source);
  inside_document_ = false;
}

void TokenStreamWriter::write_waiting() {
  const std::filesystem::path file = folder_ / shard_name(shards_++);
  write_shard(file,
              {waiting_, document_offsets_, facts_.vocabulary, facts_.end_of_text, waiting_mask_});
  add_shard_to(hash_, ShardReader(file));
  waiting_.clear();
  waiting_mask_.clear();
  document_offsets_.clear();
}

void TokenStreamWriter::finish() {
  if (!waiting_.empty()) write_waiting();
  check_input_();
  facts_.hash = hash_.digest();
  nlohmann::json index = facts_;
  index["shards"] = shards_;
  index["checksums"] = checksums_of(folder_, is_shard_name);
  write_stored_json(folder_ / kIndexFile, kIndexFormat, index);
}

}  // namespace trainyard::data
