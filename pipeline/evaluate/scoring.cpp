#include "pipeline/evaluate/scoring.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

namespace trainyard {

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
                   std::int64_t rows, std::int64_t about_tokens) {
  const std::int64_t length = model.spec().context;
  const data::Windows windows(stream, length);
  const std::int64_t count = ((std::min(about_tokens, stream.size()) - 1) / length) + 1;
  Score score;
  for (std::int64_t first = 0; first < count; first += rows) {
    std::vector<std::int64_t> chosen;
    for (std::int64_t index = first; index < std::min(first + rows, count); ++index) {
      chosen.push_back(index * windows.count() / count);
    }
    const data::Batch batch = windows.batch(chosen);
    score.nats += summed_loss(model, batch);
    score.tokens += batch.target_count();
  }
  score.bytes = static_cast<double>(stream.facts().bytes) *
                (static_cast<double>(score.tokens) / static_cast<double>(stream.size()));
  return score;
}

}  // namespace trainyard
