#include "pipeline/train/optimizer.h"

#include <ATen/ATen.h>

#include "models/parameters/optimizer_groups.h"

namespace trainyard {

using ops::AdamWTensors;

namespace {

models::LrRatios lr_ratios(const OptimizerSettings& settings) {
  return {{models::ParameterRole::kEmbedding, *settings.embedding_lr_ratio},
          {models::ParameterRole::kHead, *settings.head_lr_ratio},
          {models::ParameterRole::kNorm, *settings.norm_lr_ratio}};
}

}  // namespace

Optimizer::Optimizer(distributed::DataParallel& parallel, const StepScalars& scalars,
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
               .muon_rate_ratio = *settings.muon_lr_ratio},
      uses_muon_(*settings.name == "muon") {
  const models::ParameterStore& store = parallel.store();
  const at::Device device = store.placement().device;
  const auto new_moment = [&] {
    return store.shard().offloaded ? at::empty(store.master().sizes())
                                   : at::zeros_like(store.master());
  };
  tensors_ = {.master = store.master(),
              .gradient = store.owned_part_of(store.gradient()),
              .first_moment = new_moment(),
              .second_moment = new_moment(),
              .working = store.owned_part_of(store.working()),
              .tile_rules = models::tile_rules(store, uses_muon_).to(device),
              .tile_lr_scales = models::tile_lr_scales(store, lr_ratios(settings)).to(device),
              .inputs = scalars.inputs(),
              .state = scalars.state()};
  if (!store.shard().offloaded) return;
  std::vector on_host{&AdamWTensors::first_moment, &AdamWTensors::second_moment};
  if (store.placement().precision != at::kFloat) on_host.push_back(&AdamWTensors::master);
  offloaded_.emplace(tensors_, on_host);
}

void Optimizer::step() {
  // Each rank measures a part, so that all clip and skip by the very same numbers.
  const at::Tensor squares =
      ops::square_sums(parallel_.store().placement().backend, parallel_.gradient_shard());
  parallel_.sum({squares, scalars_.loss_sum().view(1)});
  adamw_step(squares);
  if (uses_muon_) muon_step();
  parallel_.store().overwrite_in_next_pass(true);
  parallel_.end_update();
}

void Optimizer::adamw_step(const at::Tensor& squares) const {
  const ops::Backend backend = parallel_.store().placement().backend;
  if (!offloaded_) {
    ops::adamw_step(backend, tensors_, options_, squares);
    return;
  }
  // Each piece makes the same step from the same counters.
  const at::Tensor counters = tensors_.state.clone();
  offloaded_->for_each_piece(
      {&AdamWTensors::master, &AdamWTensors::first_moment, &AdamWTensors::second_moment},
      [&](const AdamWTensors& piece, models::Range /*range*/) {
        piece.state.copy_(counters);
        ops::adamw_step(backend, piece, options_, squares);
      });
}

void Optimizer::muon_step() const {
  const models::ParameterStore& store = parallel_.store();
  const models::ParameterLayout& layout = store.layout();
  const models::Placement& placement = store.placement();
  const at::Tensor rate =
      scalars_.learning_rate() * (1 - scalars_.skipped()) * options_.muon_rate_ratio;
  const bool is_one_pass = !offloaded_ && !store.shard().of_weights;
  parallel_.edit_whole_gradients([&](models::Range range, const at::Tensor& gradient) {
    const std::vector<ops::MatrixSeries> matrices = models::muon_matrices(layout, range);
    if (is_one_pass) {
      ops::muon_step(placement.backend, tensors_, matrices, rate);
    } else {
      ops::orthogonalize_in_place(placement.backend, gradient, matrices, placement.precision);
    }
  });
  if (is_one_pass) return;
  const auto finish = [&](const AdamWTensors& piece, models::Range range) {
    ops::finish_muon_step(piece, models::muon_parts(layout, store.owned(), range), rate);
  };
  if (offloaded_) {
    offloaded_->for_each_piece({&AdamWTensors::master}, finish);
  } else {
    finish(tensors_, {0, store.owned().size()});
  }
}

}  // namespace trainyard
