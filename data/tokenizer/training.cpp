#include "data/tokenizer/training.h"

#include <fmt/format.h>
#include <sentencepiece_trainer.h>

#include <regex>

#include "data/storage/content_hash.h"
#include "data/tokenizer/sentencepiece_codec.h"

namespace trainyard::data {
namespace {

constexpr std::size_t kSentenceBytes = 4000;  // SentencePiece skips those over 4,192
constexpr Token kEndOfText = 1;

class Sentences : public sentencepiece::SentenceIterator {
 public:
  explicit Sentences(std::vector<std::string> all) : all_(std::move(all)) {}

  [[nodiscard]] bool done() const override { return next_ == all_.size(); }
  void Next() override { ++next_; }
  [[nodiscard]] const std::string& value() const override { return all_[next_]; }
  [[nodiscard]] sentencepiece::util::Status status() const override { return {}; }

 private:
  std::vector<std::string> all_;
  std::size_t next_ = 0;
};

std::vector<std::string> draw_sample(Corpus& corpus, std::int64_t bytes) {
  const double share =
      static_cast<double>(bytes) / static_cast<double>(corpus.text_bytes(Split::kTrain));
  std::vector<std::string> sample;
  std::uint64_t index = 0;
  corpus.read(Split::kTrain, [&](const Piece& piece) {
    for (std::string_view rest = piece.text; !rest.empty();) {
      const std::size_t length =
          rest.size() > kSentenceBytes ? cut_point(rest, kSentenceBytes) : rest.size();
      if (hash_to_fraction("", index++) < share) sample.emplace_back(rest.substr(0, length));
      rest.remove_prefix(length);
    }
  });
  return sample;
}

[[noreturn]] void explain(const std::string& failure, std::int64_t vocabulary) {
  std::smatch match;
  if (std::regex_search(failure, match, std::regex(R"(value <= (\d+))"))) {
    throw UnsuitableVocabulary(
        fmt::format("the corpus is too small for {} tokens; use at most {}, or more text",
                    vocabulary, match.str(1)));
  }
  if (std::regex_search(failure, match, std::regex(R"(required_chars\. \d+ vs (\d+))"))) {
    throw UnsuitableVocabulary(
        fmt::format("{} tokens cannot hold the corpus's common characters; use at least {}",
                    vocabulary, match.str(1)));
  }
  throw std::invalid_argument("SentencePiece cannot learn from this corpus; give it more text: " +
                              failure);
}

}  // namespace

Tokenizer train_tokenizer(Corpus& corpus, const TokenizerRecipe& recipe) {
  Sentences sentences(draw_sample(corpus, recipe.sample_bytes));
  std::string serialized;
  const auto status = sentencepiece::SentencePieceTrainer::Train(
      {{"model_type", "bpe"},
       {"vocab_size", std::to_string(recipe.vocabulary)},
       // These four make decoding give the text back.
       {"byte_fallback", "true"},
       {"normalization_rule_name", "identity"},
       {"remove_extra_whitespaces", "false"},
       {"add_dummy_prefix", "false"},
       {"allow_whitespace_only_pieces", "true"},  // indentation
       {"split_digits", "true"},
       {"bos_id", "-1"},
       {"eos_id", std::to_string(kEndOfText)},
       {"minloglevel", "2"}},
      &sentences, &serialized);
  if (!status.ok()) explain(status.ToString(), recipe.vocabulary);
  return {sentencepiece_codec(std::move(serialized)), {.begin = kEndOfText, .end = kEndOfText}};
}

}  // namespace trainyard::data
