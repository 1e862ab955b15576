#include "data/cache.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "data/chat/example_encoder.h"
#include "data/storage/checksums.h"
#include "data/storage/file_lock.h"
#include "data/storage/stored_json.h"
#include "data/text/log_once.h"
#include "data/text/regex.h"

namespace trainyard::data {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTagFile = "CACHEDIR.TAG";
constexpr const char* kIntact = "intact";
constexpr int kRecipeVersion = 1;  // rises when the same text and recipe would give other tokens

std::string tokenizer_entry(Corpus& corpus, const TokenizerRecipe& recipe) {
  return "tokenizer-" +
         hash_text(fmt::format("{} {} {} {}", kRecipeVersion, corpus.fingerprint(Split::kTrain),
                               recipe.vocabulary, recipe.sample_bytes));
}

std::string tokens_entry(Corpus& corpus, Split split, const Tokenizer& tokenizer) {
  std::string recipe =
      fmt::format("{} {} {}", kShardVersion, corpus.fingerprint(split), tokenizer.fingerprint());
  if (corpus.example_format()) {
    const Conventions& conventions = tokenizer.conventions();
    recipe += fmt::format(" {} {} {} {} {}", kExampleEncoding, special_tokens_of(tokenizer),
                          conventions.begin, fmt::join(conventions.stops, ","),
                          conventions.chat_template);
  } else if (!tokenizer.keeps_pieces_apart()) {
    recipe += " joined";
  }
  return fmt::format("{}-{}", name_of(split), hash_text(recipe));
}

}  // namespace

bool Cache::lies_in(const fs::path& folder) { return fs::exists(folder / kTagFile); }

bool Cache::is_entry_name(const std::string& name) {
  return Regex("(tokenizer|train|validation)-[0-9a-f]{32}").matches(name);
}

void Cache::create() const {
  std::error_code failure;
  fs::create_directories(folder_, failure);
  if (failure) {
    throw std::invalid_argument(
        fmt::format("{}: cannot hold the cache ({}); choose another data.cache_dir",
                    folder_.string(), failure.message()));
  }
  // The tag keeps backup tools, and our own search for corpus files, out of the folder.
  if (fs::is_empty(folder_)) {
    write_atomically(folder_ / kTagFile, "Signature: 8a477f597d28d172789f06886806bc55\n");
  }
}

void Cache::build(const std::string& entry, const std::function<bool()>& whole,
                  const std::function<void(const fs::path&)>& fill) const {
  create();
  FileLock lock(folder_ / ("." + entry + ".lock"));
  if (!lock.try_lock()) {
    spdlog::info("waiting for another process that is preparing the same data");
    lock.lock();
  }
  if (whole()) return;
  if (fs::exists(folder_ / entry))
    spdlog::warn("{} is damaged; rebuilding it", (folder_ / entry).string());
  remove_leftovers(folder_, entry);
  using enum StagedFolder::Unfinished;
  StagedFolder staged(folder_ / entry, lock.is_real() ? kKept : kRemoved);
  fill(staged.path());
  staged.commit();
}

std::optional<Tokenizer> Cache::find_tokenizer(Corpus& corpus,
                                               const TokenizerRecipe& recipe) const {
  try {
    Tokenizer found = Tokenizer::load(folder_ / tokenizer_entry(corpus, recipe));
    if (found.size() == recipe.vocabulary) return found;
    return std::nullopt;
  } catch (const DamagedFile& damage) {
    warn_once(damage.cause());
    return std::nullopt;
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

Tokenizer Cache::tokenizer(Corpus& corpus, const TokenizerRecipe& recipe) const {
  const std::string entry = tokenizer_entry(corpus, recipe);
  const auto whole = [&] { return find_tokenizer(corpus, recipe).has_value(); };
  if (whole()) {
    spdlog::info("tokenizer: cached for this text and these settings");
  } else {
    corpus.text_bytes(Split::kTrain);  // bad input is refused before anything is written
    build(entry, whole, [&](const fs::path& folder) {
      spdlog::info(
          "tokenizer: training {} tokens, as none is cached for this text and these settings",
          recipe.vocabulary);
      const Tokenizer trained = train_tokenizer(corpus, recipe);
      corpus.check_unchanged();
      trained.save(folder);
      write_checksums(folder);
    });
  }
  return Tokenizer::load(folder_ / entry);
}

std::optional<TokenStream> Cache::find_tokens(Corpus& corpus, Split split,
                                              const Tokenizer& tokenizer) const {
  try {
    TokenStream found(folder_ / tokens_entry(corpus, split, tokenizer));
    Memo memo(folder_, found.files());  // not saved, as a dry run writes nothing
    if (!memo.recall(kIntact, [&] { return found.is_intact(); })) return std::nullopt;
    return found;
  } catch (const DamagedFile&) {
    return std::nullopt;
  }
}

std::optional<TokenStream> Cache::find_by_hash(Split split, const std::string& hash) const {
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, missing)) {
    if (!entry.path().filename().string().starts_with(name_of(split))) continue;
    try {
      if (TokenStream stream(entry.path()); stream.facts().hash == hash && is_intact(stream))
        return stream;
    } catch (const std::invalid_argument& damage) {
      spdlog::debug("skipping {}", damage.what());
    }
  }
  return std::nullopt;
}

bool Cache::is_intact(const TokenStream& stream) const {
  Memo memo(folder_, stream.files());
  const bool intact = memo.recall(kIntact, [&] { return stream.is_intact(); });
  memo.save();
  return intact;
}

TokenStream Cache::tokens(Corpus& corpus, Split split, const Tokenizer& tokenizer, int threads,
                          const BytesDone& progress) const {
  const std::string entry = tokens_entry(corpus, split, tokenizer);
  const auto whole = [&] {
    try {
      return is_intact(TokenStream(folder_ / entry));
    } catch (const DamagedFile&) {
      return false;
    }
  };
  if (whole()) {
    spdlog::info("{} tokens: cached for this text and tokenizer", name_of(split));
    return TokenStream(folder_ / entry);
  }
  const std::int64_t bytes = corpus.text_bytes(split);

  build(entry, whole, [&](const fs::path& folder) {
    spdlog::info("{} tokens: tokenizing {:.3f} MB, as none are cached for this text and tokenizer",
                 name_of(split), static_cast<double>(bytes) / 1e6);
    corpus.remember();
    TokenStreamWriter writer(folder, tokenizer.size(), tokenizer.eos());
    tokenize_split(corpus, split, tokenizer, threads, writer, progress);
  });
  TokenStream stream(folder_ / entry);
  Memo memo(folder_, stream.files());
  memo.trust_recent_times();
  memo.recall(kIntact, [] { return true; });
  memo.save();
  return stream;
}

}  // namespace trainyard::data
