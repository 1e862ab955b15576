#include "pipeline/evaluate/scoring.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "pipeline/hardware/errors.h"

namespace trainyard {
namespace {

// Lowers `at_once` for as long as memory runs out.
void add_rows(Score& score, const models::LanguageModel& model, const data::Dataset& rows,
              std::span<const std::int64_t> chosen, std::size_t& at_once) {
  while (!chosen.empty()) {
    const std::span part = chosen.first(std::min(at_once, chosen.size()));
    const data::Batch batch = rows.batch({part.begin(), part.end()});
    const auto add = [&] { score.nats += summed_loss(model, batch); };
    if (part.size() == 1) {
      add();
    } else if (!hardware::within_memory(add)) {
      at_once = part.size() / 2;
      continue;
    }
    score.tokens += batch.target_count();
    chosen = chosen.subspan(part.size());
  }
}

}  // namespace

double Score::loss() const { return nats / static_cast<double>(tokens); }

double Score::bits_per_byte() const { return nats / (bytes * std::numbers::ln2); }

nlohmann::json Score::metrics(const std::string& name) const {
  return {{name + ".loss", loss()},
          {name + ".perplexity", std::exp(loss())},
          {name + ".bits_per_byte", bits_per_byte()},
          {name + ".tokens", tokens}};
}

double summed_loss(const models::LanguageModel& model, const data::Batch& batch) {
  const auto on_device = [&](const std::vector<data::Token>& tokens) {
    return at::tensor(tokens).view({batch.rows, batch.length}).to(model.placement().device);
  };
  std::vector<std::int64_t> lengths(batch.rows);
  for (std::int64_t row = 0; row < batch.rows; ++row) lengths[row] = batch.used_length(row, 1);
  return model
      .token_losses(models::Inputs::from_rows(on_device(batch.inputs), lengths),
                    on_device(batch.targets).flatten())
      .sum(at::kDouble)
      .item<double>();
}

data::Dataset dataset_with_targets(const data::TokenStream& stream, std::int64_t context) {
  data::Dataset rows(stream, context);
  if (rows.count() > 0) return rows;
  throw std::invalid_argument(fmt::format(
      "none of the {} examples of a split has a response that starts within the context of {} "
      "tokens; raise model.context, shorten the prompts, or give more examples",
      stream.facts().documents, context));
}

Score score_dataset(const models::LanguageModel& model, const data::Dataset& rows,
                    std::int64_t at_once, distributed::Group& group, std::int64_t about_tokens) {
  const std::vector<std::int64_t> chosen = rows.evenly_spaced(about_tokens);
  const std::int64_t count = std::ssize(chosen);
  Score score;
  auto fitting = static_cast<std::size_t>(at_once);
  // Whole batches are dealt out, so that their rounding does not depend on the number of ranks.
  for (std::int64_t first = group.rank() * at_once; first < count;
       first += group.size() * at_once) {
    const distributed::Scope computing = group.during(distributed::Activity::kComputing);
    add_rows(score, model, rows, std::span(chosen).subspan(first, std::min(at_once, count - first)),
             fitting);
  }
  const std::vector<double> sums = group.sum({score.nats, static_cast<double>(score.tokens)});
  return {sums[0], std::llround(sums[1]), sums[1] * rows.bytes_per_target()};
}

}  // namespace trainyard
