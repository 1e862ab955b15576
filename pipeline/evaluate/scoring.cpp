#include "pipeline/evaluate/scoring.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "pipeline/hardware/errors.h"

namespace trainyard {
namespace {

// Lowers `at_once` for as long as memory runs out.
void add_windows(Score& score, const models::LanguageModel& model, const data::Windows& windows,
                 std::span<const std::int64_t> chosen, std::size_t& at_once) {
  while (!chosen.empty()) {
    const std::span part = chosen.first(std::min(at_once, chosen.size()));
    const data::Batch batch = windows.batch({part.begin(), part.end()});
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
    return at::tensor(tokens).view({batch.rows, batch.length}).to(model.table().placement().device);
  };
  return model.token_losses(on_device(batch.inputs), on_device(batch.targets))
      .sum(at::kDouble)
      .item<double>();
}

Score score_stream(const models::LanguageModel& model, const data::TokenStream& stream,
                   std::int64_t rows, distributed::Group& group, std::int64_t about_tokens) {
  const std::int64_t length = model.spec().context;
  const data::Windows windows(stream, length);
  const std::int64_t count = ((std::min(about_tokens, stream.size()) - 1) / length) + 1;
  Score score;
  auto at_once = static_cast<std::size_t>(rows);
  // Whole batches are dealt out, so that their rounding does not depend on the number of ranks.
  for (std::int64_t first = group.rank() * rows; first < count; first += group.size() * rows) {
    const distributed::Scope computing = group.during(distributed::Activity::kComputing);
    std::vector<std::int64_t> chosen;
    for (std::int64_t index = first; index < std::min(first + rows, count); ++index) {
      chosen.push_back(index * windows.count() / count);
    }
    add_windows(score, model, windows, chosen, at_once);
  }
  const std::vector<double> sums = group.sum({score.nats, static_cast<double>(score.tokens)});
  score = {.nats = sums[0], .tokens = std::llround(sums[1])};
  score.bytes = static_cast<double>(stream.facts().bytes) *
                (static_cast<double>(score.tokens) / static_cast<double>(stream.size()));
  return score;
}

}  // namespace trainyard
