#include "pipeline/evaluate/scoring.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "models/layers/packed_batch.h"
#include "pipeline/hardware/errors.h"

namespace trainyard {
namespace {

// As many of the first rows as have so many tokens together, and at least one.
std::span<const std::int64_t> first_within(const data::Dataset& rows,
                                           std::span<const std::int64_t> chosen,
                                           std::int64_t tokens) {
  std::size_t count = 0;
  while (count < chosen.size() && (tokens -= rows.length_of(chosen[count])) >= 0) ++count;
  return chosen.first(std::max<std::size_t>(count, 1));
}

// Lowers `at_once` for as long as memory runs out.
void score_within_memory(const data::Dataset& rows, std::span<const std::int64_t> chosen,
                         std::int64_t& at_once, const BatchScorer& score) {
  while (!chosen.empty()) {
    data::Batch batch;
    for (const std::int64_t row : first_within(rows, chosen, at_once))
      batch.push_back(rows.read(row));
    const data::Footprint size = data::footprint_of(batch);
    const auto add = [&] { score(batch, chosen.first(batch.size())); };
    if (size.rows == 1) {
      add();
    } else if (!hardware::within_memory(add)) {
      at_once = size.tokens / 2;
      continue;
    }
    chosen = chosen.subspan(batch.size());
  }
}

}  // namespace

double Score::loss() const { return nats / static_cast<double>(tokens); }

double Score::bits_per_byte() const { return nats / (bytes * std::numbers::ln2); }

Score Score::summed_over(distributed::Group& group, const data::Dataset& rows) const {
  const std::vector<double> sums = group.sum({nats, static_cast<double>(tokens)});
  return {sums[0], std::llround(sums[1]), sums[1] * rows.bytes_per_target()};
}

nlohmann::json Score::metrics(const std::string& name) const {
  return {{name + ".loss", loss()},
          {name + ".perplexity", std::exp(loss())},
          {name + ".bits_per_byte", bits_per_byte()},
          {name + ".tokens", tokens}};
}

at::Tensor token_losses(const models::LanguageModel& model, const data::Batch& batch) {
  const auto packed =
      models::PackedBatch::of(batch, model.spec().context, model.placement().device);
  return model.token_losses(packed.inputs(), packed.targets());
}

double summed_loss(const models::LanguageModel& model, const data::Batch& batch) {
  return token_losses(model, batch).sum(at::kDouble).item<double>();
}

data::Dataset dataset_with_targets(const data::TokenStream& stream, std::int64_t context,
                                   bool masks_documents) {
  data::Dataset rows(stream, context, masks_documents);
  if (rows.count() > 0) return rows;
  throw std::invalid_argument(fmt::format(
      "none of the {} examples of a split has a response that starts within the context of {} "
      "tokens; raise model.context, shorten the prompts, or give more examples",
      stream.holds_pairs() ? stream.facts().pairs : stream.facts().documents, context));
}

void score_own_batches(const data::Dataset& rows, std::span<const std::int64_t> chosen,
                       std::int64_t at_once, distributed::Group& group, const BatchScorer& score) {
  std::int64_t fitting = at_once;
  // Whole batches are dealt out, so that their rounding does not depend on the number of ranks.
  for (int number = 0; !chosen.empty(); ++number) {
    const std::span batch = first_within(rows, chosen, at_once);
    chosen = chosen.subspan(batch.size());
    if (number % group.size() != group.rank()) continue;
    const distributed::Scope computing = group.during(distributed::Activity::kComputing);
    score_within_memory(rows, batch, fitting, score);
  }
}

Score score_dataset(const models::LanguageModel& model, const data::Dataset& rows,
                    std::int64_t at_once, distributed::Group& group, std::int64_t about_tokens) {
  Score score;
  score_own_batches(rows, rows.evenly_spaced(about_tokens), at_once, group,
                    [&](const data::Batch& batch, auto /*indexes*/) {
                      score.nats += summed_loss(model, batch);
                      score.tokens += data::footprint_of(batch).targets;
                    });
  model.join();
  return score.summed_over(group, rows);
}

}  // namespace trainyard
