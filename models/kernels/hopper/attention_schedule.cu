#include "models/kernels/dispatch.cuh"
#include "models/kernels/hopper/attention_schedule.cuh"

namespace trainyard::kernels::hopper {
namespace {

struct Visibility {
  SegmentOffsets segments;
  int window;
  bool of_keys;

  // A token of the last tile's padding sees only itself.
  __device__ int reach(int token) const {
    if (token >= segments.tokens) return token;
    int low = 0;
    for (int high = segments.segments; high - low > 1;) {
      const int middle = (low + high) / 2;
      (segments.offsets[middle] <= token ? low : high) = middle;
    }
    const int in_segment =
        of_keys ? segments.offsets[low + 1] - 1 - token : token - segments.offsets[low];
    const int distance = window == 0 ? in_segment : min(in_segment, window - 1);
    return of_keys ? token + distance : token - distance;
  }

  __device__ int furthest(int tile) const {
    const int first = tile * kAttentionTile;
    return reach(of_keys ? min(first + kAttentionTile, static_cast<int>(segments.tokens)) - 1
                         : first);
  }

  __device__ int work(int tile) const { return abs(furthest(tile) / kAttentionTile - tile); }
};

// A block a tile, which finds its place in the order by counting the tiles that go before it.
__global__ void schedule_kernel(SegmentOffsets segments, int window, Schedule schedule) {
  const Visibility visibility{segments, window, blockIdx.y == 1};
  const TileOrder order = visibility.of_keys ? schedule.keys : schedule.queries;
  const int tile = blockIdx.x;
  const int first = tile * kAttentionTile;
  order.reach[first + threadIdx.x] = visibility.reach(first + threadIdx.x);

  const int own = visibility.work(tile);
  int place = 0;
  for (int others = 0; others < schedule.tiles; others += kAttentionTile) {
    const int other = others + threadIdx.x;
    const int work = other < schedule.tiles ? visibility.work(other) : -1;
    place += __syncthreads_count(work > own || (work == own && other < tile));
  }
  if (threadIdx.x != 0) return;
  order.tiles[place] = {first, visibility.furthest(tile)};
  if (tile == 0 && !visibility.of_keys) *schedule.taken = 0;
}

}  // namespace

void schedule_attention(Launch launch, SegmentOffsets segments, int window, std::int32_t* memory) {
  const Schedule schedule(memory, segments.tokens);
  schedule_kernel<<<dim3(schedule.tiles, 2), kAttentionTile, 0, launch.stream>>>(segments, window,
                                                                                 schedule);
  check_launch("schedule_attention");
}

}  // namespace trainyard::kernels::hopper
