#include "data/shards/tokenize_split.h"

#include <algorithm>
#include <deque>
#include <future>
#include <utility>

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
  std::vector<EncodedExample> encoded;
};

// Whether a job that is full may end before this piece.
bool can_end(const Job& job, const Piece& next, const Tokenizer& tokenizer) {
  if (next.starts_document || tokenizer.keeps_pieces_apart() || job.text.size() >= kMostJobBytes)
    return true;
  const std::string_view text = job.text;
  return tokenizer.can_cut(text.substr(text.size() - job.parts.back().bytes), next.text);
}

void add_piece(const Piece& piece, bool keeps_pieces_apart, Job& job) {
  job.text += piece.text;
  if (piece.example != nullptr) job.examples.push_back(*piece.example);
  if (piece.starts_document || keeps_pieces_apart || job.parts.empty())
    job.parts.push_back({0, piece.starts_document, piece.ends_document, piece.source});
  job.parts.back().bytes += piece.text.size();
  job.parts.back().ends_document = piece.ends_document;
}

Job encode(Job job, const Tokenizer& tokenizer, const ExampleEncoder* examples, WordCache* words) {
  for (const Example& example : job.examples) job.encoded.push_back(examples->encode(example));
  if (examples != nullptr) return job;
  const Conventions& special = tokenizer.conventions();
  std::string_view rest = job.text;
  for (Job::Part& part : job.parts) {
    const std::size_t before = job.tokens.size();
    if (part.starts_document && tokenizer.adds_bos() && special.begin != special.end &&
        !rest.starts_with(tokenizer.name_of(special.begin))) {
      job.tokens.push_back(special.begin);
    }
    tokenizer.encode(rest.substr(0, part.bytes), job.tokens,
                     part.starts_document ? TextKind::kWhole : TextKind::kContinued, words);
    part.tokens = job.tokens.size() - before;
    rest.remove_prefix(part.bytes);
  }
  return job;
}

void write(const Job& job, TokenStreamWriter& writer) {
  writer.set_bookmark(job.first_piece);
  std::span<const Token> rest = job.tokens;
  for (std::size_t index = 0; index < job.parts.size(); ++index) {
    const Job::Part& part = job.parts[index];
    if (!job.encoded.empty()) {
      const EncodedExample& example = job.encoded[index];
      writer.add_example(example.tokens, example.is_target, example.response_bytes, part.source);
      continue;
    }
    writer.append(rest.first(part.tokens), static_cast<std::int64_t>(part.bytes), part.source);
    if (part.ends_document) writer.end_document();
    rest = rest.subspan(part.tokens);
  }
}

}  // namespace

void tokenize_split(Corpus& corpus, Split split, const Tokenizer& tokenizer, int threads,
                    TokenStreamWriter& writer, const BytesDone& progress) {
  const std::int64_t total = corpus.text_bytes(split);
  writer.set_input_check([&] { corpus.check_unchanged(); });
  std::optional<ExampleEncoder> examples;
  if (corpus.example_format()) examples.emplace(tokenizer, *corpus.example_format());
  std::vector<WordCache> caches(std::min(threads, kMostThreads) + 1);  // jobs take them in turn
  std::size_t started = 0;
  std::int64_t done = 0;
  std::deque<std::future<Job>> running;
  const auto write_until = [&](std::size_t left_running) {
    for (; running.size() > left_running; running.pop_front()) {
      const Job job = running.front().get();
      write(job, writer);
      progress(done += std::ssize(job.text), total);
    }
  };

  const std::int64_t first_piece = writer.bookmark();
  std::int64_t pieces = 0;
  Job filling{first_piece};
  const auto start = [&] {
    write_until(caches.size() - 1);
    running.push_back(std::async(std::launch::async, encode, std::exchange(filling, {pieces}),
                                 std::cref(tokenizer), examples ? &*examples : nullptr,
                                 &caches[started++ % caches.size()]));
  };
  corpus.read(split, [&](const Piece& piece) {
    if (pieces < first_piece) {
      done += std::ssize(piece.text);
    } else {
      if (filling.text.size() >= kJobBytes && can_end(filling, piece, tokenizer)) start();
      add_piece(piece, tokenizer.keeps_pieces_apart(), filling);
    }
    ++pieces;
  });
  start();
  write_until(0);
  writer.finish();
}

}  // namespace trainyard::data
