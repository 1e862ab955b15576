#include "pipeline/model_source/loaded_model.h"

#include "models/formats/model_folder.h"
#include "pipeline/hardware/host.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/model_source/pretrained.h"

namespace trainyard {
namespace {

using hardware::kGiB;

// Of the weights, and of a pass over so many tokens that keeps `also_kept` values for each.
double inference_gib(const models::ModelSpec& spec, const distributed::Machine& machine,
                     const Text& precision, std::int64_t length, std::int64_t also_kept) {
  const at::ScalarType type = machine.placement(machine.precision(precision)).precision;
  const models::ParameterLayout layout = models::LanguageModel::layout_of(spec);
  const auto bytes_of = [&](std::int64_t values) {
    return static_cast<double>(values * at::elementSize(type));
  };
  const double weights = layout.frozen_bytes(type) + bytes_of(layout.size()) +
                         bytes_of(layout.largest_expanded_matrix(type, /*folds=*/false));
  const hardware::MemoryBudget& budget = machine.memory();
  if (weights > budget.tensor_bytes) {
    throw std::invalid_argument(
        fmt::format("to score or sample this model, each process needs at least {:.1f} GiB, but {} "
                    "{:.1f} GiB; {}",
                    (weights + budget.other_bytes) / kGiB, budget.limit,
                    (budget.tensor_bytes + budget.other_bytes) / kGiB,
                    layout.frozen_bytes(at::kBFloat16) < layout.frozen_bytes(type)
                        ? "evaluate.precision = \"bf16\" needs less"
                        : "use a device with more memory"));
  }
  const std::int64_t in_block =
      (3 * spec.ffn_width) + (4 * spec.width) + (2 * (spec.query_width() + spec.kv_width()));
  return (weights + bytes_of(std::min(length, spec.positions()) * (in_block + also_kept))) / kGiB;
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
  return inference_gib(spec, machine, precision, length, 0) +
         (static_cast<double>(logits) * kBytesPerLogit / kGiB);
}

double forecast_generation(const models::ModelSpec& spec, const distributed::Machine& machine,
                           const Text& precision, std::int64_t length) {
  return inference_gib(spec, machine, precision, length, 2 * spec.layers * spec.kv_width());
}

double bytes_beside_weights(const models::ModelSpec& spec, const distributed::Machine& machine,
                            const Text& precision) {
  const double left =
      machine.memory().tensor_bytes - (inference_gib(spec, machine, precision, 0, 0) * kGiB);
  // A CPU's budget counts memory that other programs hold.
  return machine.gpu() ? left
                       : std::min(left, hardware::available_host_bytes() / machine.group().size());
}

LoadedModel::LoadedModel(models::ModelFiles from, const distributed::Machine& machine,
                         const Text& precision)
    : files(std::move(from)), tokenizer(load_tokenizer(files)) {
  forecast_scoring(inspect_with_tokenizer(files, tokenizer).for_inference(), machine, precision, 1);
  if (machine.gpu()) hardware::release_gpu_cache();  // what training has left is cut up otherwise
  model = models::load_for_inference(files, machine.placement(machine.precision(precision)));
  free_bytes = bytes_beside_weights(model->spec(), machine, precision);
}

}  // namespace trainyard
