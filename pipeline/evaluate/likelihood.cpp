#include "pipeline/evaluate/likelihood.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <map>

#include "models/layers/language_model.h"
#include "models/layers/packed_batch.h"
#include "pipeline/hardware/errors.h"
#include "pipeline/run/console.h"

namespace trainyard {
namespace {

using Tokens = std::span<const data::Token>;

// Targets of a request, which are predicted by the last inputs of a row.
struct Question {
  std::size_t request;
  Tokens targets;
};

// Choices of one token each share their row.
using Row = std::pair<Tokens, std::vector<Question>>;

// For each request: the log-likelihood, then how many targets were not the first choice.
using Sums = std::vector<double>;

struct LongestFirst {
  bool operator()(Tokens a, Tokens b) const {
    return a.size() != b.size() ? a.size() > b.size() : std::ranges::lexicographical_compare(a, b);
  }
};

std::vector<Row> rows_for(const std::vector<tasks::Request>& requests, std::size_t context) {
  std::map<Tokens, std::vector<Question>, LongestFirst> rows;
  for (std::size_t index = 0; index < requests.size(); ++index) {
    const Tokens tokens = requests[index].tokens;
    for (std::size_t first = requests[index].first_target; first < tokens.size();
         first += context) {
      const std::size_t end = std::min(first + context, tokens.size());
      rows[tokens.first(end - 1).last(std::min(context, end - 1))].push_back(
          {index, tokens.subspan(first, end - first)});
    }
  }
  return {rows.begin(), rows.end()};
}

void add_rows(const models::LanguageModel& model, std::span<const Row> rows, Sums& sums) {
  data::Batch batch;
  std::int64_t end = 0;
  std::vector<std::int64_t> places;
  std::vector<std::int64_t> targets;
  std::vector<std::size_t> requests;
  for (const auto& [tokens, questions] : rows) {
    batch.push_back({.inputs = {tokens.begin(), tokens.end()}, .segments = {std::ssize(tokens)}});
    end += std::ssize(tokens);
    for (const auto& [request, asked] : questions) {
      for (std::size_t at = 0; at < asked.size(); ++at) {
        places.push_back(end - std::ssize(asked) + static_cast<std::int64_t>(at));
        targets.push_back(asked[at]);
        requests.push_back(request);
      }
    }
  }
  const at::Device device = model.placement().device;
  const models::TargetScores scores =
      model.score_targets(models::PackedBatch::of(batch, model.spec().context, device).inputs(),
                          at::tensor(places).to(device), at::tensor(targets).to(device));
  const at::Tensor logs = scores.log_probabilities.cpu();
  const at::Tensor greedy = scores.greedy.cpu();
  for (std::size_t at = 0; at < requests.size(); ++at) {
    sums[2 * requests[at]] += logs.const_data_ptr<float>()[at];
    sums[(2 * requests[at]) + 1] += greedy.const_data_ptr<bool>()[at] ? 0 : 1;
  }
}

void add_within_memory(const models::LanguageModel& model, std::span<const Row> rows, Sums& sums) {
  if (rows.size() == 1) {
    add_rows(model, rows, sums);
  } else if (!hardware::within_memory([&] { add_rows(model, rows, sums); })) {
    add_within_memory(model, rows.first(rows.size() / 2), sums);
    add_within_memory(model, rows.subspan(rows.size() / 2), sums);
  }
}

}  // namespace

std::int64_t tokens_to_score_at_once(const models::LanguageModel& model) {
  return model.placement().device.is_cuda() ? 16384 : 2048;
}

std::vector<tasks::Likelihood> score_requests(const models::LanguageModel& model,
                                              const std::vector<tasks::Request>& requests,
                                              std::int64_t context, distributed::Group& group,
                                              const std::string& label) {
  const std::vector<Row> rows = rows_for(requests, context);
  double total = 0;
  for (const Row& row : rows) total += static_cast<double>(row.first.size());
  ProgressBar bar(label, 0, total);
  Sums sums(2 * requests.size());
  double done = 0;
  // Whole batches are dealt out, so that their rounding does not depend on the number of ranks.
  std::span<const Row> rest = rows;
  for (int number = 0; !rest.empty(); ++number) {
    std::size_t count = 1;
    std::int64_t room = tokens_to_score_at_once(model) - std::ssize(rest[0].first);
    while (count < rest.size() && (room -= std::ssize(rest[count].first)) >= 0) ++count;
    const std::span batch = rest.first(count);
    rest = rest.subspan(batch.size());
    const distributed::Scope computing = group.during(distributed::Activity::kComputing);
    if (number % group.size() == group.rank()) add_within_memory(model, batch, sums);
    for (const Row& row : batch) done += static_cast<double>(row.first.size());
    bar.update(done, short_count(done) + " tokens");
  }
  model.join();
  sums = group.sum(std::move(sums));
  if (!std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); }))
    throw std::runtime_error(label +
                             ": the model's scores are not finite; are its weights ruined?");
  std::vector<tasks::Likelihood> likelihoods;
  likelihoods.reserve(requests.size());
  for (const tasks::Request& request : requests) {
    const std::size_t at = 2 * likelihoods.size();
    likelihoods.push_back(
        {sums[at], sums[at + 1] == 0,
         static_cast<std::int64_t>(request.tokens.size() - request.first_target)});
  }
  return likelihoods;
}

}  // namespace trainyard
