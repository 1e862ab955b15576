#include "pipeline/train/workload.h"

#include <algorithm>

namespace trainyard {
namespace {

using data::Footprint;

constexpr std::int64_t kGemmTile = 128;

std::int64_t divide_up(std::int64_t count, std::int64_t by) { return (count + by - 1) / by; }

std::int64_t in_whole_tiles(std::int64_t rows) { return divide_up(rows, kGemmTile) * kGemmTile; }

// The head takes about a fifth of a small model's time.
std::int64_t work_for(const Footprint& padded) { return (4 * padded.tokens) + padded.targets; }

// Of a chain of footprints, keeps the last and those that save the most padding if each is padded
// to the next one kept. Each costs a warm-up pass and a graph.
std::vector<Footprint> most_useful(const std::vector<Footprint>& chain) {
  constexpr std::size_t kMost = 8;
  constexpr std::int64_t kWorthOnePartIn = 100;
  const std::int64_t last = std::ssize(chain) - 1;
  std::set<std::int64_t> kept{last};
  while (kept.size() < kMost) {
    std::pair<std::int64_t, std::int64_t> best;  // the saving, and the index
    std::int64_t total = 0;
    std::int64_t served = 0;  // since the last one kept
    for (std::int64_t index = 0; index < last; ++index) {
      const std::int64_t now = work_for(chain[*kept.lower_bound(index)]);
      served = kept.contains(index) ? 0 : served + 1;
      best = std::max(best, {served * (now - work_for(chain[index])), index});
      total += now;
    }
    if (best.first * kWorthOnePartIn <= total) break;
    kept.insert(best.second);
  }
  std::vector<Footprint> chosen(kept.size());
  std::ranges::transform(kept, chosen.begin(), [&](std::int64_t index) { return chain[index]; });
  return chosen;
}

}  // namespace

Workload::Workload(const Step& step, const data::RowSurvey& survey)
    : step_(step),
      rows_(divide_up(step.batch_size, step.processes)),
      holds_pairs_(survey.holds_pairs),
      largest_row_(survey.largest) {
  if (survey.sample.empty()) largest_share_.tokens = rows_ * step.context;
  for (std::span rest = survey.sample; !rest.empty();) {
    const std::span batch = rest.first(std::min(step.batch_size, std::ssize(rest)));
    rest = rest.subspan(batch.size());
    const data::Bin heaviest =
        std::ranges::max(data::balance(batch, step.processes), {},
                         [](const data::Bin& bin) { return bin.footprint.tokens; });
    largest_share_ = largest_share_.widened(heaviest.footprint);
    std::vector<Footprint>& share = shares_.emplace_back();
    for (const std::size_t row : heaviest.rows) share.push_back(batch[row]);
  }
}

std::set<std::int64_t> Workload::micro_batch_sizes(std::int64_t useful_tokens) const {
  const std::int64_t most = std::clamp<std::int64_t>(
      step_.most_rows.value_or(useful_tokens * rows_ / largest_share_.tokens), 1, rows_);
  std::set<std::int64_t> sizes;
  if (step_.most_rows) sizes.insert(most);
  for (std::int64_t size = 1; size <= most; ++size)
    sizes.insert(divide_up(rows_, divide_up(rows_, size)));
  return sizes;
}

Footprint Workload::capacity(std::int64_t size) const {
  const std::int64_t context = step_.context;
  if (!is_ragged()) return {size, size * context, size * context, size, context};
  const auto part_of = [&](std::int64_t whole) { return divide_up(whole * size, rows_); };
  const std::int64_t tokens =
      std::max(largest_row_.tokens, std::min(size * context * (holds_pairs_ ? 2 : 1),
                                             in_whole_tiles(part_of(largest_share_.tokens))));
  // Spare segments cost attention little, and let short rows fill the tokens.
  const std::int64_t segments =
      std::max(largest_row_.segments, 2 * part_of(largest_share_.segments));
  return {step_.most_rows.value_or(step_.batch_size), tokens, tokens, segments,
          largest_row_.longest};
}

std::vector<Footprint> Workload::graph_footprints(std::int64_t size) const {
  const Footprint room = capacity(size);
  std::vector<Footprint> chain;
  for (const std::vector<Footprint>& share : shares_) {
    for (const data::Bin& bin : data::pack(share, room)) chain.push_back(bin.footprint);
  }
  std::ranges::stable_sort(chain, {}, &Footprint::tokens);
  Footprint so_far{.rows = room.rows, .targets = 1, .longest = room.longest};
  for (Footprint& link : chain) {
    link = so_far = so_far.widened(link);
    link.tokens = std::min(in_whole_tiles(link.tokens), room.tokens);
    link.targets = std::min(in_whole_tiles(link.targets), link.tokens);
    link.segments = std::min(link.segments + (link.segments / 4), room.segments);
  }
  chain.push_back(room);
  return most_useful(chain);
}

}  // namespace trainyard
