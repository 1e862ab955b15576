#include "pipeline/evaluate/model_scores.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "data/text/plural.h"
#include "pipeline/evaluate/likelihood.h"
#include "pipeline/evaluate/outputs.h"
#include "pipeline/evaluate/preferences.h"
#include "pipeline/model_source/pretrained.h"

namespace trainyard {
namespace {

void warn_of_cut_prompts(const tasks::Task& task, const std::vector<tasks::Request>& requests,
                         std::int64_t context) {
  const std::int64_t cut = std::ranges::count_if(requests, [&](const tasks::Request& request) {
    return std::ssize(request.tokens) > context + 1;
  });
  if (cut == 0 || task.kind == tasks::Kind::kPerplexity) return;
  spdlog::warn("{}: {} of {} texts lose their start to the context of {} tokens", task.name, cut,
               requests.size(), context);
}

}  // namespace

Scores score_model(const LoadedModel& loaded, const ScoringRequest& request, const Config& config,
                   distributed::Group& group) {
  const models::LanguageModel& model = *loaded.model;
  const std::int64_t embeddings = model.spec().vocabulary;
  const std::int64_t positions = model.spec().positions();
  const auto within_model = [&](std::int64_t usual) {
    return std::min(positions, config.evaluate.context.value_or(usual));
  };
  Scores scores;
  if (!request.validation.empty()) {
    const data::TokenStream stream(request.validation);
    require_embeddings(stream, loaded.tokenizer, embeddings, "the validation data");
    const data::Dataset rows = dataset_with_targets(
        stream, within_model(request.validation_context), *config.train.document_mask);
    const std::int64_t at_once = tokens_to_score_at_once(model);
    const Score score = rows.holds_pairs() ? score_pairs(model, rows, at_once, group).chosen
                                           : score_dataset(model, rows, at_once, group);
    scores.metrics = score.metrics("validation");
    // For pairs that name is DPO's loss, and only training has its reference.
    if (rows.holds_pairs()) scores.metrics.erase("validation.loss");
  }
  for (const TaskSettings& settings : config.tasks) {
    const tasks::Task task(settings);
    spdlog::info("evaluate: {}, {}", task.name, data::counted(std::ssize(task.items), "item"));
    const std::int64_t context = within_model(positions);
    if (task.kind == tasks::Kind::kGenerate) {
      scores.tasks.emplace_back(task, generate_outputs(loaded, task, context, group));
      continue;
    }
    const std::vector<tasks::Request> requests = tasks::requests_of(task, loaded.tokenizer);
    data::Token largest = 0;
    for (const tasks::Request& one : requests)
      largest = std::max(largest, std::ranges::max(one.tokens));
    loaded.tokenizer.require_embedding(largest, embeddings, "the task " + task.name);
    warn_of_cut_prompts(task, requests, context);
    scores.tasks.emplace_back(task, score_requests(model, requests, context, group, task.name));
  }
  return scores;
}

}  // namespace trainyard
