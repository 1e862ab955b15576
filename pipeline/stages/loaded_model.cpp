#include "pipeline/stages/loaded_model.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "models/folder/model_folder.h"
#include "pipeline/evaluate/likelihood.h"
#include "pipeline/evaluate/scoring.h"
#include "pipeline/stages/pretrained.h"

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

std::int64_t parameter_count(const models::ModelSpec& spec) {
  return models::LanguageModel(spec).table().count();
}

LoadedModel::LoadedModel(const std::filesystem::path& folder, const hardware::Machine& machine,
                         const Text& precision)
    : folder(folder), tokenizer(data::Tokenizer::load(folder)) {
  spec_for_tokenizer(folder, tokenizer);
  model = models::load_for_inference(folder, machine.placement(machine.precision(precision)));
}

Scores LoadedModel::score(const ScoringOrder& order, const Config& config,
                          distributed::Group& group) const {
  const std::int64_t positions = model->spec().positions();
  const auto within_model = [&](std::int64_t usual) {
    return std::min(positions, config.evaluate.context.value_or(usual));
  };
  Scores scores;
  if (!order.validation.empty()) {
    const data::TokenStream stream(order.validation);
    const data::Rows rows = rows_with_targets(stream, within_model(order.validation_context));
    const std::int64_t at_once =
        std::max<std::int64_t>(1, tokens_to_score_at_once(*model) / rows.length());
    scores.metrics = score_rows(*model, rows, at_once, group).metrics("validation");
  }
  for (const TaskSettings& settings : config.tasks) {
    const tasks::Task task(settings);
    spdlog::info("evaluate: {}, {} items", task.name, task.items.size());
    const std::vector<tasks::Request> requests = tasks::requests_of(task, tokenizer);
    const std::int64_t context = within_model(positions);
    warn_of_cut_prompts(task, requests, context);
    scores.tasks.emplace_back(task, score_requests(*model, requests, context, group, task.name));
    scores.metrics.update(scores.tasks.back().metrics);
  }
  return scores;
}

}  // namespace trainyard
