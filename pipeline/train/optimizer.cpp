#include "pipeline/train/optimizer.h"

#include <ATen/ATen.h>

#include "models/parameters/optimizer_groups.h"

namespace trainyard {

Optimizer::Optimizer(distributed::DistributedDataParallel& parallel, const StepScalars& scalars,
                     const OptimizerSettings& settings)
    : parallel_(parallel),
      scalars_(scalars),
      options_{.beta1 = (*settings.betas)[0],
               .beta2 = (*settings.betas)[1],
               .epsilon = *settings.epsilon,
               .weight_decay = *settings.weight_decay,
               .clip_norm = *settings.clip_norm,
               .adapt_loss_scale = scalars.scales_loss(),
               .muon_momentum = *settings.muon_momentum,
               .muon_rate_ratio = *settings.muon_lr_ratio} {
  const models::ParameterStore& store = parallel.store();
  const bool muon = *settings.name == "muon";
  if (muon) for_muon_ = models::muon_matrices(store.layout(), store.owned());
  tensors_ = {
      .master = store.master(),
      .gradient = store.owned().of(store.gradient()),
      .first_moment = at::zeros_like(store.master()),
      .second_moment = at::zeros_like(store.master()),
      .working = store.owned().of(store.working()),
      .tile_rules =
          models::tile_rules(store.layout(), store.owned(), muon).to(store.placement().device),
      .tile_lr_scales =
          models::tile_lr_scales(store.layout(), store.owned()).to(store.placement().device),
      .inputs = scalars.inputs(),
      .state = scalars.state()};
}

void Optimizer::step() {
  const ops::Backend backend = parallel_.store().placement().backend;
  // Each rank measures a part, so that all clip and skip by the very same numbers.
  const at::Tensor squares = ops::square_sums(backend, parallel_.gradient_shard());
  parallel_.sum({squares, scalars_.loss_sum().view(1)});
  ops::adamw_step(backend, tensors_, options_, squares);
  if (!for_muon_.empty()) {
    const at::Tensor rate = scalars_.learning_rate() * (1 - scalars_.skipped());
    ops::muon_step(tensors_, for_muon_, rate * options_.muon_rate_ratio);
  }
  parallel_.all_gather_weights();
}

}  // namespace trainyard
