#pragma once

#include <memory>

#include "data/tokenizer/tokenizer.h"
#include "models/formats/model_config.h"
#include "pipeline/distributed/machine.h"

namespace trainyard {

namespace models {
class BucketHooks;
class LanguageModel;
}  // namespace models

// Without adapters.
std::int64_t parameter_count(const models::ModelSpec& spec);
// The fields "parameters" and "trainable_parameters".
Json parameter_counts(const models::ModelSpec& spec);

// What one process's tensors take at least for scoring one sequence of this length, in GiB.
// Refuses a model whose weights alone do not fit, even divided among the processes.
double forecast_scoring(const models::ModelSpec& spec, const distributed::Machine& machine,
                        const Text& precision, std::int64_t length);
// The same for generating it, in one process.
double forecast_generation(const models::ModelSpec& spec, const distributed::Machine& machine,
                           const Text& precision, std::int64_t length);

// What the device has left for a KV cache, once the weights are on it.
double bytes_beside_weights(const models::ModelSpec& spec, const distributed::Machine& machine,
                            const Text& precision);

// A model ready for scoring and generation. Its matrices stay in their stored type. If they do not
// fit on one of the machine's ranks, they are sharded.
struct LoadedModel {
  LoadedModel(models::ModelFiles from, const distributed::Machine& machine, const Text& precision);

  // See models::BucketHooks::join.
  void join() const;

  models::ModelFiles files;
  data::Tokenizer tokenizer;
  std::shared_ptr<const models::LanguageModel> model;
  std::shared_ptr<models::BucketHooks> parallel;
  double free_bytes = 0;  // of the device, beside the weights
};

}  // namespace trainyard
