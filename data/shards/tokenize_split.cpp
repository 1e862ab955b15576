#include "data/shards/tokenize_split.h"

#include <algorithm>
#include <deque>
#include <future>
#include <utility>
#include <variant>

#include "data/chat/example_encoder.h"
#include "data/tokenizer/word_cache.h"

namespace trainyard::data {
namespace {

constexpr std::size_t kJobBytes = std::size_t{1} << 18U;
constexpr std::size_t kMostJobBytes = 16 * kJobBytes;  // for a text that has no place to cut
constexpr int kMostThreads = 32;  // each has a cache, and the one reader cannot feed more

// Pieces of documents, or examples.
struct Job {
  struct Part {
    std::size_t bytes;
    bool starts_document;
    bool ends_document;
    std::size_t source;
    std::size_t tokens = 0;
  };

  std::int64_t first_piece = 0;
  std::string text;
  std::vector<Part> parts;
  std::vector<Token> tokens;
  std::vector<Example> examples;  // one for each part, or none
  std::vector<std::variant<EncodedExample, BadRecord>> encoded;
  std::size_t bytes = 0;  // of the pieces' text, which examples do not keep
};

// Whether a job that is full may end before this piece.
bool can_end(const Job& job, const Piece& next, const Tokenizer& tokenizer) {
  if (next.starts_document || tokenizer.keeps_pieces_apart() || job.text.size() >= kMostJobBytes)
    return true;
  const std::string_view text = job.text;
  return tokenizer.can_cut(text.substr(text.size() - job.parts.back().bytes), next.text);
}

void add_piece(const Piece& piece, bool keeps_pieces_apart, Job& job) {
  job.bytes += piece.text.size();
  if (piece.example != nullptr) {
    job.examples.push_back(std::move(*piece.example));
  } else {
    job.text += piece.text;
  }
  if (piece.starts_document || keeps_pieces_apart || job.parts.empty())
    job.parts.push_back({0, piece.starts_document, piece.ends_document, piece.source});
  job.parts.back().bytes += piece.text.size();
  job.parts.back().ends_document = piece.ends_document;
}

Job encode(Job job, const Tokenizer& tokenizer, const ExampleEncoder* examples, WordCache* words) {
  for (Example& example : job.examples) {
    try {
      job.encoded.emplace_back(examples->encode(std::move(example), words));
    } catch (const BadRecord& bad) {
      job.encoded.emplace_back(bad);
    }
  }
  if (examples != nullptr) return job;
  const Conventions& special = tokenizer.conventions();
  std::string_view rest = job.text;
  for (Job::Part& part : job.parts) {
    const std::size_t before = job.tokens.size();
    if (part.starts_document && tokenizer.adds_bos_to(rest) && special.begin != special.end) {
      job.tokens.push_back(special.begin);
    }
    tokenizer.encode(rest.substr(0, part.bytes), job.tokens,
                     part.starts_document ? TextKind::kWhole : TextKind::kContinued, words);
    part.tokens = job.tokens.size() - before;
    rest.remove_prefix(part.bytes);
  }
  return job;
}

// Passes on the examples that the chat template could encode, and counts what else there is to say.
class ExampleSieve {
 public:
  using Take = std::function<void(const EncodedExample&, std::size_t source)>;

  ExampleSieve(bool skips_bad_records, ExampleWarnings& warnings, Take take)
      : skips_(skips_bad_records), warnings_(warnings), take_(std::move(take)) {}

  void sift(const Job& job) {
    const auto is_good = [](const auto& result) { return result.index() == 0; };
    has_good_ = has_good_ || std::ranges::any_of(job.encoded, is_good);
    for (std::size_t index = 0; index < job.encoded.size(); ++index) {
      if (const auto* example = std::get_if<EncodedExample>(&job.encoded[index])) {
        for (const std::string& kind : example->warnings) warnings_.add(kind, example->origin);
        take_(*example, job.parts[index].source);
        if (example->rejected) take_(*example->rejected, job.parts[index].source);
        continue;
      }
      const std::string error = std::get<BadRecord>(job.encoded[index]).what();
      if (!skips_) throw std::invalid_argument(error + std::string(has_good_ ? kAdviceToSkip : ""));
      warnings_.add_skipped(error);
    }
  }

  void check_any_is_left(bool had_earlier_ones) const {
    if (!has_good_ && !had_earlier_ones && warnings_.skipped() > 0)
      throw std::invalid_argument(warnings_.lines().back() + "; no example is left");
  }

 private:
  bool skips_;
  ExampleWarnings& warnings_;
  Take take_;
  bool has_good_ = false;
};

void write_text(const Job& job, TokenStreamWriter& writer) {
  std::span<const Token> rest = job.tokens;
  for (const Job::Part& part : job.parts) {
    writer.append(rest.first(part.tokens), static_cast<std::int64_t>(part.bytes), part.source);
    if (part.ends_document) writer.end_document();
    rest = rest.subspan(part.tokens);
  }
}

// From the piece `first_piece` on. `finish` gets the jobs in order, and all bytes that are done.
void encode_split(Corpus& corpus, Split split, const Tokenizer& tokenizer, int threads,
                  std::int64_t first_piece,
                  const std::function<void(const Job&, std::int64_t done)>& finish) {
  std::optional<ExampleEncoder> examples;
  if (corpus.example_format()) examples.emplace(tokenizer, *corpus.example_format());
  std::vector<WordCache> caches(std::min(threads, kMostThreads) + 1);  // jobs take them in turn
  std::size_t started = 0;
  std::int64_t done = 0;
  std::deque<std::future<Job>> running;
  const auto finish_until = [&](std::size_t left_running) {
    for (; running.size() > left_running; running.pop_front()) {
      const Job job = running.front().get();
      finish(job, done += static_cast<std::int64_t>(job.bytes));
    }
  };

  std::int64_t pieces = 0;
  Job filling{first_piece};
  const auto start = [&] {
    finish_until(caches.size() - 1);
    running.push_back(std::async(std::launch::async, encode, std::exchange(filling, {pieces}),
                                 std::cref(tokenizer), examples ? &*examples : nullptr,
                                 &caches[started++ % caches.size()]));
  };
  corpus.read(split, [&](const Piece& piece) {
    if (pieces < first_piece) {
      done += std::ssize(piece.text);
    } else {
      if (filling.bytes >= kJobBytes && can_end(filling, piece, tokenizer)) start();
      add_piece(piece, tokenizer.keeps_pieces_apart(), filling);
    }
    ++pieces;
  });
  start();
  finish_until(0);
}

}  // namespace

void tokenize_split(Corpus& corpus, Split split, const Tokenizer& tokenizer, int threads,
                    TokenStreamWriter& writer, const BytesDone& progress) {
  const std::int64_t total = corpus.text_bytes(split);
  writer.set_input_check([&] { corpus.check_unchanged(); });
  ExampleSieve sieve(corpus.skips_bad_records(), writer.warnings(),
                     [&](const EncodedExample& example, std::size_t source) {
                       writer.add_example(example.tokens, example.is_target, example.response_bytes,
                                          source);
                       if (example.rejected) writer.count_pair();
                     });
  const std::int64_t first_piece = writer.bookmark();
  encode_split(corpus, split, tokenizer, threads, first_piece,
               [&](const Job& job, std::int64_t done) {
                 writer.set_bookmark(job.first_piece);
                 corpus.example_format() ? sieve.sift(job) : write_text(job, writer);
                 progress(done, total);
               });
  sieve.check_any_is_left(first_piece > 0);
  writer.finish();
}

ExampleTally tally_examples(Corpus& corpus, Split split, const Tokenizer& tokenizer, int threads) {
  ExampleTally tally;
  ExampleSieve sieve(corpus.skips_bad_records(), tally.warnings,
                     [&](const EncodedExample& example, std::size_t /*source*/) {
                       tally.lengths.push_back(std::ssize(example.tokens));
                       tally.targets += std::ranges::count(example.is_target, 1);
                     });
  corpus.text_bytes(split);
  encode_split(corpus, split, tokenizer, threads, 0,
               [&](const Job& job, std::int64_t) { sieve.sift(job); });
  sieve.check_any_is_left(false);
  return tally;
}

}  // namespace trainyard::data
