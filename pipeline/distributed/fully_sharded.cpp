#include "pipeline/distributed/fully_sharded.h"

#include <ATen/ATen.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "models/kernels/adamw.h"

namespace trainyard::distributed {
namespace {

c10d::Backend& backend_within_copy(Group& group, const models::Shard& shard) {
  return group.backend_among(group.rank() - shard.index, 1, shard.count);
}

c10d::Backend* backend_across_copies(Group& group, const models::Shard& shard) {
  const int copies = group.size() / shard.count;
  return copies == 1 ? nullptr : &group.backend_among(shard.index, shard.count, copies);
}

}  // namespace

void FullyShardedDataParallel::connect(Group& group, const models::Shard& shard) {
  if (!shard.of_weights) return;
  backend_within_copy(group, shard);
  backend_across_copies(group, shard);
}

FullyShardedDataParallel::FullyShardedDataParallel(Group& group,
                                                   const models::ParameterStore& store)
    : DataParallel(group, store),
      buckets_(store.layout().buckets().size()),
      shard_(store.shard()),
      copies_(group.size() / shard_.count),
      within_copy_(backend_within_copy(group, shard_)),
      across_copies_(backend_across_copies(group, shard_)) {}

void FullyShardedDataParallel::begin_training(bool is_last) {
  is_last_ = is_last;
  begin_pass(2 * buckets_);
}

void FullyShardedDataParallel::begin_inference() {
  group().any(true);  // for the ranks in join()
  begin_pass(buckets_);
}

void FullyShardedDataParallel::join() {
  while (group().any(false)) {
    begin_pass(buckets_);
    end_pass();
  }
}

// It counts on nothing that the pass before has left, as a CUDA graph may follow any other.
void FullyShardedDataParallel::begin_pass(std::size_t stages) {
  stages_ = stages;
  next_stage_ = 0;
  for (Slot& slot : slots_) slot.weights_of.reset();
}

void FullyShardedDataParallel::end_pass() {
  run_stages_before(stages_);
  for (Slot& slot : slots_) finish_reducing(slot);
  wait_for(summing_copies_);
}

void FullyShardedDataParallel::run_stages_before(std::size_t end) {
  const at::NoGradGuard no_gradients;
  for (; next_stage_ < end; ++next_stage_) {
    if (next_stage_ < buckets_) {
      enter(next_stage_);
    } else {
      leave((2 * buckets_) - 1 - next_stage_);
    }
  }
}

void FullyShardedDataParallel::enter(std::size_t bucket) {
  start_gathering(bucket);
  if (bucket + 1 < buckets_) start_gathering(bucket + 1);
  wait_for(slot_of(bucket).gathering);
}

// The gather goes first, since the collectives run in order and only it holds backward up.
void FullyShardedDataParallel::leave(std::size_t bucket) {
  if (bucket >= 2) start_gathering(bucket - 2);
  start_reducing(bucket);
  if (bucket == 0) return;
  finish_reducing(slot_of(bucket - 1));
  wait_for(slot_of(bucket - 1).gathering);
}

void FullyShardedDataParallel::start_gathering(std::size_t bucket) {
  Slot& slot = slot_of(bucket);
  if (slot.weights_of == bucket) return;
  start_all_gather(store().whole_working(bucket),
                   store().owned().piece(bucket).of(store().working()), slot.gathering);
  start_all_gather(store().frozen().whole(bucket), store().frozen().piece(bucket), slot.gathering);
  slot.weights_of = bucket;
}

// Gloo's all-gather and reduce-scatter each allocate a copy of the bucket, which fragments the heap
// by dozens of buckets, and could fail in one rank alone. Its broadcast and all-reduce are in
// place.
void FullyShardedDataParallel::start_all_gather(at::Tensor whole, at::Tensor piece, Works& works) {
  if (piece.numel() == 0) return;
  if (whole.is_cuda()) {
    works.push_back(within_copy_._allgather_base(whole, piece));
    return;
  }
  const std::vector<at::Tensor> pieces = whole.chunk(shard_.count);
  pieces[shard_.index].copy_(piece);
  for (int root = 0; root < shard_.count; ++root) {
    std::vector<at::Tensor> one{pieces[root]};
    works.push_back(within_copy_.broadcast(one, {.rootRank = root}));
  }
}

void FullyShardedDataParallel::start_reducing(std::size_t bucket) {
  Slot& slot = slot_of(bucket);
  std::vector<at::Tensor> whole{store().whole_gradient(bucket)};
  if (whole[0].numel() == 0) return;
  at::Tensor piece = whole[0].chunk(shard_.count)[shard_.index];
  slot.reducing.push_back(piece.is_cuda() ? within_copy_._reduce_scatter_base(piece, whole[0])
                                          : within_copy_.allreduce(whole));
  slot.gradient_of = bucket;
}

void FullyShardedDataParallel::finish_reducing(Slot& slot) {
  if (!slot.gradient_of) return;
  wait_for(slot.reducing);
  const at::Tensor& whole = store().whole_gradient(*slot.gradient_of);
  std::vector<at::Tensor> own{own_gradient(*slot.gradient_of)};
  own[0].add_(whole.chunk(shard_.count)[shard_.index]);
  whole.zero_();
  slot.gradient_of.reset();
  if (is_last_ && across_copies_ != nullptr)
    summing_copies_.push_back(across_copies_->allreduce(own));
}

// Backward gathers the blocks again, but for the last two.
double FullyShardedDataParallel::bytes_sent(std::int64_t passes) const {
  double in_pass = 0;
  for (std::size_t bucket = 0; bucket < buckets_; ++bucket) {
    const std::size_t gathers = bucket > 0 && bucket + 3 < buckets_ ? 2 : 1;
    in_pass += static_cast<double>((gathers * (store().whole_working(bucket).nbytes() +
                                               store().frozen().whole(bucket).nbytes())) +
                                   store().whole_gradient(bucket).nbytes());
  }
  return (static_cast<double>(passes) * in_pass * (shard_.count - 1) / shard_.count) +
         (2 * static_cast<double>(store().gradient().nbytes()) * (copies_ - 1) / copies_);
}

at::Tensor FullyShardedDataParallel::gradient_shard() const {
  const at::Tensor& all = store().gradient();
  return all.view({all.numel() / kernels::kParameterTile, kernels::kParameterTile})
      .tensor_split(copies_)[group().rank() / shard_.count]
      .flatten();
}

// In rounds, in which each rank edits one block.
void FullyShardedDataParallel::edit_whole_gradients(const EditGradient& edit) {
  Works works;
  for (std::size_t first = 1; first + 1 < buckets_; first += shard_.count) {
    const auto roots = static_cast<int>(std::min<std::size_t>(shard_.count, buckets_ - 1 - first));
    const std::size_t own = first + shard_.index;
    for (int root = 0; root < roots; ++root) start_collecting(first + root, root, works);
    wait_for(works);
    if (shard_.index < roots) edit(store().layout().buckets()[own], store().whole_gradient(own));
    for (int root = 0; root < roots; ++root) start_scattering(first + root, root, works);
    wait_for(works);
    if (shard_.index < roots) store().whole_gradient(own).zero_();
  }
}

at::Tensor FullyShardedDataParallel::gather(const at::Tensor& owned, std::size_t bucket, int root) {
  Works works;
  own_gradient(bucket).copy_(store().owned().piece(bucket).of(owned));
  start_collecting(bucket, root, works);
  wait_on_host(works);
  return store().whole_gradient(bucket);
}

void FullyShardedDataParallel::start_collecting(std::size_t bucket, int root, Works& works) {
  std::vector<at::Tensor> own{own_gradient(bucket)};
  if (own[0].numel() == 0) return;
  std::vector<std::vector<at::Tensor>> all = pieces_on(root, bucket);
  works.push_back(within_copy_.gather(all, own, {.rootRank = root}));
}

void FullyShardedDataParallel::start_scattering(std::size_t bucket, int root, Works& works) {
  std::vector<at::Tensor> own{own_gradient(bucket)};
  if (own[0].numel() == 0) return;
  std::vector<std::vector<at::Tensor>> all = pieces_on(root, bucket);
  works.push_back(within_copy_.scatter(own, all, {.rootRank = root}));
}

FullyShardedDataParallel::Slot& FullyShardedDataParallel::slot_of(std::size_t bucket) {
  return slots_.at(models::Slots::index_for(bucket, buckets_));
}

at::Tensor FullyShardedDataParallel::own_gradient(std::size_t bucket) const {
  return store().owned().piece(bucket).of(store().gradient());
}

std::vector<std::vector<at::Tensor>> FullyShardedDataParallel::pieces_on(int root,
                                                                         std::size_t bucket) const {
  if (root != shard_.index) return {};
  return {store().whole_gradient(bucket).chunk(shard_.count)};
}

}  // namespace trainyard::distributed
