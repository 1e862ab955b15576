#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "data/shards/tokenize_split.h"
#include "data/tokenizer/training.h"

namespace trainyard::data {

// Tokenizers and token streams under names made from the content they came from. Any number of
// processes may share one cache: the first to ask builds an entry while the others wait.
class Cache {
 public:
  explicit Cache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Whether the folder has the tag of a cache. Other programs' caches have it too.
  static bool lies_in(const std::filesystem::path& folder);
  // Whether a file or folder of that name is a finished entry.
  static bool is_entry_name(const std::string& name);

  [[nodiscard]] std::optional<Tokenizer> find_tokenizer(Corpus& corpus,
                                                        const TokenizerRecipe& recipe) const;
  [[nodiscard]] Tokenizer tokenizer(Corpus& corpus, const TokenizerRecipe& recipe) const;

  // For examples, the tokenizer comes from for_fine_tuning.
  [[nodiscard]] std::optional<TokenStream> find_tokens(Corpus& corpus, Split split,
                                                       const Tokenizer& tokenizer) const;
  [[nodiscard]] TokenStream tokens(Corpus& corpus, Split split, const Tokenizer& tokenizer,
                                   int threads, const BytesDone& progress) const;

  // The folder, if it is not there yet.
  void create() const;

  // Whatever it was made from.
  [[nodiscard]] std::optional<TokenStream> find_by_hash(Split split, const std::string& hash) const;

 private:
  [[nodiscard]] bool is_intact(const TokenStream& stream) const;
  // Fills the entry under its lock, unless it is `whole` by then.
  void build(const std::string& entry, const std::function<bool()>& whole,
             const std::function<void(const std::filesystem::path&)>& fill) const;

  std::filesystem::path folder_;
};

}  // namespace trainyard::data
