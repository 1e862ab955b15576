#include "pipeline/generate/generator.h"

#include <algorithm>
#include <deque>

#include "pipeline/generate/decode_graph.h"

namespace trainyard {
namespace {

constexpr std::int64_t kPrefillTokens = 4096;  // in one pass, unless a single prompt is longer

std::int64_t common_start(const Generator::Tokens& a, const Generator::Tokens& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

std::int64_t longest_of(std::span<const Generator::Tokens> prompts) {
  return std::ssize(*std::ranges::max_element(prompts, {}, &Generator::Tokens::size));
}

}  // namespace

// The state of one run(). The running sequences fill the cache's first slots, without a gap.
class Generator::Batch {
 public:
  Batch(Generator& owner, std::span<const Tokens> prompts, const SamplingOptions& options,
        const Sink& sink)
      : owner_(owner),
        model_(owner.model_),
        options_(options),
        sink_(sink),
        is_lone_(prompts.size() == 1),
        slots_(owner.slots_for(prompts, options.max_tokens)),
        longest_prompt_(longest_of(prompts)),
        cache_(model_.spec().layers, slots_),
        graph_(model_, cache_) {
    for (const Tokens& prompt : prompts) {
      waiting_.push_back({prompt, {waiting_.size(), 0}});
      waiting_.back().keep_last(model_.spec().context);
    }
    make_room_beyond(longest_prompt_);
  }

  void run() {
    while (!waiting_.empty() || !running_.empty()) {
      const std::int64_t first_new = std::ssize(running_);
      admit();
      if (std::ssize(running_) > first_new) {
        prefill(first_new);
      } else {
        decode();
      }
    }
  }

 private:
  struct Sequence {
    Tokens tokens;  // those that the model is to see
    Draw next;

    void keep_last(std::int64_t count) {
      tokens.erase(tokens.begin(), tokens.end() - std::min(count, std::ssize(tokens)));
    }
  };

  void admit() {
    for (std::int64_t unread = 0; !waiting_.empty() && std::ssize(running_) < slots_;) {
      const Tokens& tokens = waiting_.front().tokens;
      if (waiting_.size() > 1) owner_.share_start(tokens, waiting_[1].tokens);
      const std::int64_t known = owner_.in_prefix(tokens);
      if (unread > 0 && unread + std::ssize(tokens) - known > kPrefillTokens) return;
      unread += std::ssize(tokens) - known;
      cache_.copy(std::ssize(running_), *owner_.prefix_cache_, 0, known);
      running_.push_back(std::move(waiting_.front()));
      waiting_.pop_front();
    }
  }

  // In large steps, since growing copies the cache and ends the graph.
  void make_room_beyond(std::int64_t length) {
    constexpr std::int64_t kAhead = 512;
    cache_.reserve(
        std::min({length + kAhead, longest_prompt_ + options_.max_tokens, model_.spec().context}));
  }

  void prefill(std::int64_t first) {
    draw(first, model_.next_logits(cache_, first, unread_from(first)));
  }

  void decode() {
    if (cache_.longest() == cache_.capacity()) make_room_beyond(cache_.longest());
    // With sharded weights, the ranks agree on each pass on the host.
    draw(0, model_.placement().uses_graphs && !model_.store().shard().of_weights
                ? graph_.next_logits(unread_from(0))
                : model_.next_logits(cache_, 0, unread_from(0)));
  }

  [[nodiscard]] std::vector<models::KvCache::Tokens> unread_from(std::int64_t first) const {
    std::vector<models::KvCache::Tokens> rows;
    for (std::int64_t slot = first; slot < std::ssize(running_); ++slot)
      rows.push_back(std::span(running_[slot].tokens).subspan(cache_.length(slot)));
    return rows;
  }

  // One more token for each slot from `first` on.
  void draw(std::int64_t first, const at::Tensor& logits) {
    std::vector<Draw> draws;
    for (std::int64_t slot = first; slot < std::ssize(running_); ++slot)
      draws.push_back(running_[slot].next);
    const Tokens drawn = sample_tokens(logits.slice(1, 0, owner_.choices_), options_, draws);
    // Backwards, so that a freed slot is filled by a sequence that has had its turn.
    for (std::int64_t slot = std::ssize(running_) - 1; slot >= first; --slot)
      append(slot, drawn[slot - first]);
  }

  void append(std::int64_t slot, data::Token token) {
    Sequence& sequence = running_[slot];
    if (!sink_(sequence.next.sequence, token) ||
        std::cmp_equal(++sequence.next.position, options_.max_tokens)) {
      finish(slot);
      return;
    }
    sequence.tokens.push_back(token);
    const std::int64_t length = std::ssize(sequence.tokens);
    if (length > model_.spec().context) {
      sequence.keep_last((model_.spec().context + 1) / 2);
    } else if (model_.has_same_keys(length - 1, length)) {
      return;
    }
    waiting_.push_front(release(slot));  // to be read again
  }

  void finish(std::int64_t slot) {
    if (!is_lone_) {
      release(slot);
      return;
    }
    owner_.prefix_ = std::move(running_[slot].tokens);
    *owner_.prefix_cache_ = std::move(cache_);
    running_.clear();
  }

  Sequence release(std::int64_t slot) {
    const std::int64_t last = std::ssize(running_) - 1;
    std::swap(running_[slot], running_[last]);
    if (slot != last) cache_.copy(slot, cache_, last, cache_.length(last));
    cache_.set_length(last, 0);
    Sequence released = std::move(running_.back());
    running_.pop_back();
    return released;
  }

  Generator& owner_;
  const models::LanguageModel& model_;
  const SamplingOptions& options_;
  const Sink& sink_;
  bool is_lone_;
  std::int64_t slots_;
  std::int64_t longest_prompt_;
  models::KvCache cache_;
  DecodeGraph graph_;
  std::deque<Sequence> waiting_;
  std::vector<Sequence> running_;  // by slot
};

Generator::Generator(const models::LanguageModel& model, std::int64_t choices, double free_bytes)
    : model_(model),
      choices_(choices),
      free_bytes_(free_bytes),
      prefix_cache_(std::make_unique<models::KvCache>(model.spec().layers, 1)) {}

Generator::~Generator() = default;

void Generator::run(std::span<const Tokens> prompts, const SamplingOptions& options,
                    const Sink& sink) {
  if (!prompts.empty() && options.max_tokens > 0) Batch(*this, prompts, options, sink).run();
}

std::int64_t Generator::slots_for(std::span<const Tokens> prompts, std::int64_t max_tokens) const {
  constexpr std::int64_t kBytesPerLogit = 48;  // while they are sorted and summed
  constexpr double kShareOfMemory = 0.5;       // the rest is for the prefill's activations
  // By then, reading the weights is a small part of a pass.
  const std::int64_t most = model_.placement().device.is_cuda() ? 256 : 64;
  const models::ModelSpec& spec = model_.spec();
  const std::int64_t values =
      2 * spec.layers * spec.kv_width() * std::min(spec.context, longest_of(prompts) + max_tokens);
  const auto bytes = static_cast<double>((values * at::elementSize(model_.placement().precision)) +
                                         (spec.vocabulary * kBytesPerLogit));
  return std::clamp<std::int64_t>(std::llround(kShareOfMemory * free_bytes_ / bytes), 1,
                                  std::min(most, std::ssize(prompts)));
}

std::int64_t Generator::in_prefix(const Tokens& tokens) const {
  if (!model_.has_same_keys(std::ssize(prefix_), std::ssize(tokens))) return 0;
  const std::int64_t known = std::min(common_start(prefix_, tokens), std::ssize(tokens) - 1);
  // Attention to cached keys takes a mask, which for a long rest would be too large.
  return std::ssize(tokens) - known > kPrefillTokens ? 0 : known;
}

void Generator::share_start(const Tokens& tokens, const Tokens& next) {
  constexpr std::int64_t kWorthAPass = 16;
  const std::int64_t shared = std::min(common_start(tokens, next), std::ssize(tokens) - 1);
  const std::int64_t known = in_prefix(tokens);
  if (shared < known + kWorthAPass || std::ssize(tokens) - shared > kPrefillTokens ||
      !model_.has_same_keys(shared, std::ssize(tokens)))
    return;
  prefix_.assign(tokens.begin(), tokens.begin() + shared);
  prefix_cache_->set_length(0, known);
  const std::array<models::KvCache::Tokens, 1> row{std::span(prefix_).subspan(known)};
  std::ignore = model_.next_logits(*prefix_cache_, 0, row);
}

}  // namespace trainyard
