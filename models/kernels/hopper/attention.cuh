#pragma once

#include <algorithm>

#include "models/kernels/exponential.cuh"
#include "models/kernels/hopper/attention_schedule.cuh"
#include "models/kernels/hopper/attention_tiles.cuh"

// The frame of the attention kernels. A block stays on its multiprocessor, and takes one tile of
// one head after another. The tile's tokens are the rows of the scores, and in each step the next
// tokens that they see are the columns. One warp group loads. The two others have 64 rows each,
// and take turns at the tensor cores, so that one multiplies while the other exponentiates.
//
// A kernel has:
//   kOfKeys                    whether the rows are keys, and not queries
//   kStep                      the columns of a step
//   Rows, Columns              what shared memory holds of a tile, and of a step, with their kBytes
//   load(rows or columns, ...) starts the copies
//   run(steps)                 the multiplying groups' loop
namespace trainyard::kernels::hopper {

struct Work {
  Schedule schedule;
  int heads;    // of the rows
  int group;    // query heads for each head of keys
  int section;  // so many heads go together; see work_for
  float scale;

  __host__ __device__ int count() const { return schedule.tiles * heads; }
};

// The longest tiles go first, so that the blocks end together. That holds within sections of a
// few heads, whose columns stay in the L2 cache.
inline Work work_for(const Attention& attention, int heads) {
  constexpr int kTilesInSection = 512;
  const HeadLayout& layout = attention.layout;
  const Schedule schedule(attention.schedule, layout.rows);
  const int sections = std::clamp(schedule.tiles * heads / kTilesInSection, 1, heads);
  return {schedule, heads, layout.heads / layout.kv_heads,
          static_cast<int>(ceil_div(heads, sections)), attention.scale};
}

// One more step after the last tile begins none, but lets the groups finish that tile.
struct alignas(16) Step {
  Place rows;
  int column;
  bool begins, ends, stops;
};

template <class Kernel>
struct SharedTiles {
  using Rows = Kernel::Rows;
  using Columns = Kernel::Columns;
  static constexpr int kRoom = 225 << 10;
  // Queries go to registers at once, so they seldom need a second place. Keys stay to the end.
  static constexpr int kRowStages = sizeof(Rows) < kRoom / (Kernel::kOfKeys ? 5 : 10) ? 2 : 1;
  static constexpr int kStages = (kRoom - kRowStages * sizeof(Rows)) / sizeof(Columns);

  Rows rows[kRowStages];
  Columns columns[kStages];
  Step steps[kStages];
  Barrier loaded[kStages];  // a tile's rows arrive with its first step
  Barrier consumed[kStages];
  Barrier rows_consumed[kRowStages];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <class Kernel>
class Loader {
 public:
  __device__ Loader(const Kernel& kernel, SharedTiles<Kernel>& shared)
      : kernel_(kernel), shared_(shared) {}

  __device__ void run() {
    const Work& work = kernel_.work;
    const TileOrder& order = Kernel::kOfKeys ? work.schedule.keys : work.schedule.queries;
    for (int item = blockIdx.x; item < work.count();) {
      const int first_head = item / (work.section * work.schedule.tiles) * work.section;
      const int heads = min(work.section, work.heads - first_head);
      const int within = item - first_head * work.schedule.tiles;
      const int2 tile = order.tiles[within / heads];
      // Each item takes one, so the last leaves 0.
      item = gridDim.x + atomicInc(work.schedule.taken, work.count() - 1);
      load_tile({tile.x, first_head + within % heads}, tile.y);
    }
    announce({.begins = true, .stops = true}, 0);
  }

 private:
  // From the diagonal outwards, so that each row sees a column of its first step.
  __device__ void load_tile(Place rows, int reach) {
    constexpr int kStep = Kernel::kStep;
    const int group = kernel_.work.group;
    const int heads = Kernel::kOfKeys ? group : 1;
    const int first_head = Kernel::kOfKeys ? rows.head * group : rows.head / group;
    const int first = Kernel::kOfKeys ? rows.token : rows.token + kAttentionTile - kStep;
    const int last = reach / kStep * kStep;
    shared_.rows_consumed[rows_.stage].wait(rows_.parity ^ 1);
#pragma unroll 1
    for (int column = first;; column += Kernel::kOfKeys ? kStep : -kStep) {
#pragma unroll 1
      for (int head = 0; head < heads; ++head, columns_.next()) {
        const Step step{rows, column, column == first && head == 0,
                        column == last && head == heads - 1};
        Barrier& loaded =
            announce(step, Kernel::Columns::kBytes + (step.begins ? Kernel::Rows::kBytes : 0));
        if (step.begins) kernel_.load(shared_.rows[rows_.stage], rows, loaded);
        kernel_.load(shared_.columns[columns_.stage], {column, first_head + head}, loaded);
      }
      if (column == last) break;
    }
    rows_.next();
  }

  __device__ Barrier& announce(Step step, int bytes) {
    shared_.consumed[columns_.stage].wait(columns_.parity ^ 1);
    shared_.steps[columns_.stage] = step;
    shared_.loaded[columns_.stage].arrive_expecting(bytes);
    return shared_.loaded[columns_.stage];
  }

  const Kernel& kernel_;
  SharedTiles<Kernel>& shared_;
  RingCursor<SharedTiles<Kernel>::kRowStages> rows_;
  RingCursor<SharedTiles<Kernel>::kStages> columns_;
};

// A multiplying group's view of the steps. In each turn it starts a step's scores, and the weighted
// sum of the step before, also where that was another tile's. The very first sum and the scores of
// the step that stops are of whatever shared memory holds, and are dropped.
template <class Kernel>
class Steps {
 public:
  __device__ Steps(SharedTiles<Kernel>& shared, int group) : shared_(shared), group_(group) {
    if (group == 1) open_gate(1);  // gate 0 is that of __syncthreads
  }
  __device__ ~Steps() {
    if (group_ == 0) wait_at_gate(1);
  }

  __device__ Step wait() const {
    shared_.loaded[columns_.stage].wait(columns_.parity);
    return shared_.steps[columns_.stage];
  }
  __device__ const auto& rows() const { return shared_.rows[rows_.stage]; }
  __device__ const auto& columns() const { return shared_.columns[columns_.stage]; }
  __device__ const auto& earlier_columns() const { return shared_.columns[max(earlier_, 0)]; }
  __device__ int group_row() const { return group_ * kAttentionTile / 2; }

  __device__ void begin_turn() const { wait_at_gate(1 + group_); }
  __device__ void end_turn() const { open_gate(2 - group_); }

  // ptxas moves a wait to the top of its basic block, ahead of the work that was meant to fill it.
  // The loop on a barrier that is already open starts a new block.
  __device__ void wait_for_all_gemms() const {
    shared_.loaded[columns_.stage].wait(columns_.parity);
    wgmma_wait<0>();
  }

  __device__ void release_rows() {
    fence_before_copies();
    shared_.rows_consumed[rows_.stage].arrive();
    rows_.next();
  }
  __device__ void release_earlier_columns() const {
    if (earlier_ >= 0) shared_.consumed[earlier_].arrive();
  }
  __device__ void next() {
    earlier_ = columns_.stage;
    columns_.next();
  }

 private:
  SharedTiles<Kernel>& shared_;
  int group_;
  int earlier_ = -1;
  RingCursor<SharedTiles<Kernel>::kRowStages> rows_;
  RingCursor<SharedTiles<Kernel>::kStages> columns_;
};

template <bool kOfKeys>
__device__ Visible visible_from(const std::int32_t* reach, int first_token) {
  Visible visible;
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    (kOfKeys ? visible.first : visible.last)[r] = first_token + thread_row(r);
    (kOfKeys ? visible.last : visible.first)[r] = reach[thread_row(r)];
  }
  return visible;
}

#else
#pragma nv_diag_suppress declared_but_not_referenced  // the kernels' members
#endif

template <class Kernel>
__global__ void __launch_bounds__(kThreads, 1)
    attention_kernel(const __grid_constant__ Kernel kernel) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  using Shared = SharedTiles<Kernel>;
  extern __shared__ std::uint8_t memory[];
  auto& shared = *reinterpret_cast<Shared*>(memory + -shared_address(memory) % alignof(Shared));
  // Each thread arrives for itself, as racecheck cannot see that a lane speaks for its warp.
  constexpr int kReaders = 2 * kWarpGroup;
  if (threadIdx.x < Shared::kStages) {
    shared.loaded[threadIdx.x].initialize(1);
    shared.consumed[threadIdx.x].initialize(kReaders);
  }
  if (threadIdx.x < Shared::kRowStages) shared.rows_consumed[threadIdx.x].initialize(kReaders);
  __syncthreads();
  const int group = __shfl_sync(0xFFFFFFFFU, threadIdx.x / kWarpGroup, 0);
  if (group == 0) {
    shrink_registers<40>();
    if (threadIdx.x == 0) Loader(kernel, shared).run();
    __syncwarp();
  } else {
    grow_registers<232>();
    Steps steps(shared, group - 1);
    kernel.run(steps);
  }
  __syncthreads();  // no warp exits while copies or gates are pending, as in the GEMMs
#endif
}

template <class Kernel>
void attend(const char* name, Launch launch, const Kernel& kernel) {
  constexpr int kSharedBytes = sizeof(SharedTiles<Kernel>) + alignof(SharedTiles<Kernel>);
  static const int resident = [] {
    check(cudaFuncSetAttribute(attention_kernel<Kernel>,
                               cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes),
          "reserving shared memory");
    return device_attribute(cudaDevAttrMultiProcessorCount);
  }();
  attention_kernel<<<std::min(resident, kernel.work.count()), kThreads, kSharedBytes,
                     launch.stream>>>(kernel);
  check_launch(name);
}

// Calls body.operator()<kWidth>().
template <class Body>
void for_head_width(int width, Body body) {
  if (width == 64) {
    body.template operator()<64>();
  } else {
    body.template operator()<128>();
  }
}

}  // namespace trainyard::kernels::hopper
