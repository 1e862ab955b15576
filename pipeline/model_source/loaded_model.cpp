#include "pipeline/model_source/loaded_model.h"

#include <numeric>

#include "models/formats/model_folder.h"
#include "pipeline/distributed/data_parallel.h"
#include "pipeline/hardware/host.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/model_source/pretrained.h"

namespace trainyard {
namespace {

using hardware::kGiB;

struct WeightPlan {
  int shards = 1;
  double bytes = 0;  // in each process
};

WeightPlan plan_weights(const models::ModelSpec& spec, const distributed::Machine& machine,
                        const Text& precision, int processes) {
  constexpr double kLeavesRoom = 0.9;
  const at::ScalarType type = machine.placement(machine.precision(precision)).precision;
  const models::ParameterLayout layout = models::LanguageModel::layout_of(spec);
  const auto bytes_of = [&](std::int64_t values) {
    return static_cast<double>(values * at::elementSize(type));
  };
  std::vector<double> by_bucket;
  for (const models::Range bucket : layout.buckets())
    by_bucket.push_back(layout.frozen_bytes(type, by_bucket.size()) + bytes_of(bucket.size));
  const hardware::MemoryBudget& budget = machine.memory();
  WeightPlan plan{1, std::reduce(by_bucket.begin(), by_bucket.end())};
  const double sharded = (plan.bytes / processes) + models::Slots::bytes_for(by_bucket);
  const bool is_needed = plan.bytes > kLeavesRoom * budget.tensor_bytes && sharded < plan.bytes;
  if (processes > 1 && (is_needed || machine.shards_weights())) plan = {processes, sharded};
  plan.bytes += bytes_of(layout.largest_expanded_matrix(type, /*folds=*/false));
  if (plan.bytes <= budget.tensor_bytes) return plan;
  throw std::invalid_argument(
      fmt::format("to score or sample this model, each process needs at least {:.1f} GiB, but {} "
                  "{:.1f} GiB; {}",
                  (plan.bytes + budget.other_bytes) / kGiB, budget.limit,
                  (budget.tensor_bytes + budget.other_bytes) / kGiB,
                  layout.frozen_bytes(at::kBFloat16) < layout.frozen_bytes(type)
                      ? "evaluate.precision = \"bf16\" needs less"
                      : "use a device with more memory"));
}

// Of a pass over so many tokens that keeps `also_kept` values for each.
double pass_bytes(const models::ModelSpec& spec, const distributed::Machine& machine,
                  const Text& precision, std::int64_t length, std::int64_t also_kept) {
  const at::ScalarType type = machine.placement(machine.precision(precision)).precision;
  const std::int64_t in_block =
      (3 * spec.ffn_width) + (4 * spec.width) + (2 * (spec.query_width() + spec.kv_width()));
  return static_cast<double>(std::min(length, spec.positions()) * (in_block + also_kept) *
                             at::elementSize(type));
}

}  // namespace

std::int64_t parameter_count(const models::ModelSpec& spec) {
  return models::LanguageModel::layout_of(spec).count();
}

Json parameter_counts(const models::ModelSpec& spec) {
  const models::ParameterLayout layout = models::LanguageModel::layout_of(spec);
  return {{"parameters", layout.count()}, {"trainable_parameters", layout.trainable_count()}};
}

double forecast_scoring(const models::ModelSpec& spec, const distributed::Machine& machine,
                        const Text& precision, std::int64_t length) {
  constexpr double kBytesPerLogit = 3 * sizeof(float);
  const models::Placement placement = machine.placement(machine.precision(precision));
  const std::int64_t logits =
      std::min(length * spec.vocabulary,
               ops::logits_per_chunk(ops::Backend::kReference, placement.device, spec.vocabulary));
  return (plan_weights(spec, machine, precision, machine.processes()).bytes +
          pass_bytes(spec, machine, precision, length, 0) +
          (static_cast<double>(logits) * kBytesPerLogit)) /
         kGiB;
}

double forecast_generation(const models::ModelSpec& spec, const distributed::Machine& machine,
                           const Text& precision, std::int64_t length) {
  return (plan_weights(spec, machine, precision, 1).bytes +
          pass_bytes(spec, machine, precision, length, 2 * spec.layers * spec.kv_width())) /
         kGiB;
}

double bytes_beside_weights(const models::ModelSpec& spec, const distributed::Machine& machine,
                            const Text& precision) {
  const double left = machine.memory().tensor_bytes -
                      plan_weights(spec, machine, precision, machine.group().size()).bytes;
  // A CPU's budget counts memory that other programs hold.
  return machine.gpu() ? left
                       : std::min(left, hardware::available_host_bytes() / machine.group().size());
}

LoadedModel::LoadedModel(models::ModelFiles from, const distributed::Machine& machine,
                         const Text& precision)
    : files(std::move(from)), tokenizer(load_tokenizer(files)) {
  distributed::Group& group = machine.group();
  const int shards = plan_weights(inspect_with_tokenizer(files, tokenizer).for_inference(), machine,
                                  precision, group.size())
                         .shards;
  if (machine.gpu()) hardware::release_gpu_cache();  // what training has left is cut up otherwise
  std::unique_ptr loaded = models::load_for_inference(
      files, machine.placement(machine.precision(precision)),
      {.index = group.rank() % shards, .count = shards, .of_weights = shards > 1});
  if (shards > 1) parallel = distributed::DataParallel::attach(group, *loaded);
  model = std::move(loaded);
  free_bytes = bytes_beside_weights(model->spec(), machine, precision);
}

void LoadedModel::join() const { model->join(); }

}  // namespace trainyard
