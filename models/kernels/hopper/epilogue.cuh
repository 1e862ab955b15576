#pragma once

#include "models/kernels/fp8.cuh"
#include "models/kernels/hopper/gemm.h"
#include "models/kernels/hopper/wgmma.cuh"

// How a GEMM's sums become its output. An epilogue sees 8 neighbouring columns of a row at a time:
//   kParts                              2 if it takes two GEMMs, of the halves of b
//   kIsGradient                         whether a and the output are gradients, which FP8 must know
//   kSummed                             whether the output is summed too, and along which side
//   start(row, column)                  optional: what the sums begin with
//   Saved                               what compute() fills, or in a gradient's GEMM gets back
//   compute(row, column, saved, parts)  returns the output, as Parts. It may store more itself
namespace trainyard::kernels::hopper {

using Eight = Floats<8>;
using Packed = Pack<Bf16, 8>;

enum class Summed : std::uint8_t { kNot, kByColumn, kByRow };

constexpr int kStrip = kColumnMultiple;  // the columns of four neighbouring lanes
constexpr int kThreadRows = 4;
constexpr int kInboxBytes = 96;  // for each thread: as many as fit beside the stages

// What was saved waits here, by warp group. Loads into registers would wait for each other.
using Inbox = uint4[2][kWarpGroup * kInboxBytes / sizeof(uint4)];
using Sums = Accumulator<kTileWidth>;

struct Results {
  int rows, columns;
  const Fp8Scale* a_scale;
  const Fp8Scale* b_scale;
  Output out;
  void* saved;
  float* partial_sums;
};

__device__ inline std::int64_t at(int row, int width, std::int64_t column) {
  return static_cast<std::int64_t>(row) * width + column;
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// The rows of b are loaded in an order that makes a thread's columns in a strip neighbours.
__device__ inline float& value_of(Sums (&sums)[2], int thread_row, int strip, int column) {
  return sums[thread_row / 2].values[16 * strip + column / 2 * 4 + thread_row % 2 * 2 + column % 2];
}

__device__ inline Eight eight_of(Sums (&sums)[2], int thread_row, int strip) {
  Eight eight;
#pragma unroll
  for (int i = 0; i < 8; ++i) eight[i] = value_of(sums, thread_row, strip, i);
  return eight;
}

// Each round halves what a lane holds, until it has one column's sum over the warp's rows.
__device__ inline float sum_over_rows(Eight values) {
#pragma unroll
  for (int kept = 4; kept > 0; kept /= 2) {
    const bool upper = (threadIdx.x & (4 * kept)) != 0;
#pragma unroll
    for (int i = 0; i < kept; ++i) {
      const float given = upper ? values[i] : values[i + kept];
      values[i] =
          (upper ? values[i + kept] : values[i]) + __shfl_xor_sync(0xFFFFFFFFU, given, 4 * kept);
    }
  }
  return values[0];
}

// A thread's part of a tile: pieces of 8 columns, in kThreadRows rows and up to kStrips strips.
template <class Epilogue, bool kFp8>
class Share {
 public:
  __device__ Share(const Epilogue& epilogue, const Results& results, Inbox& inbox)
      : epilogue_(epilogue), results_(results), inbox_(inbox) {
    if constexpr (kFp8) {
      sums_unit_ = results.a_scale->unit * results.b_scale->unit;
      to_output_ = 1.0F / results.out.scale->unit;
    }
  }

  // All that can happen while the other warp group still has the tensor cores.
  __device__ void begin(int2 corner, Sums (&sums)[2]) {
    corner_ = corner;
#pragma unroll
    for (int piece = 0; piece < kAhead; ++piece) fetch(piece);
    if constexpr (requires { epilogue_.start(0, 0); }) {
      const float to_sums = kFp8 ? 1.0F / sums_unit_ : 1.0F;
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        const auto [r, strip] = place_of(piece);
        const Eight first =
            epilogue_.start(min(row(r), results_.rows - 1), column(strip < strips() ? strip : 0));
#pragma unroll
        for (int i = 0; i < 8; ++i) value_of(sums, r, strip, i) = first[i] * to_sums;
      }
    }
    pin(sums[0]);
    pin(sums[1]);
  }

  __device__ void finish(Sums (&sums)[2]) {
    if (corner_.y >= results_.rows) return;
    uint2 bytes[kOutputs][kThreadRows] = {};
    float by_row = 0.0F;
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const auto [r, strip] = place_of(piece);
      const Eight result = write(piece, sums, bytes);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        by_row += result[i];
        if constexpr (Epilogue::kSummed == Summed::kByColumn) {
          float& by_column = value_of(sums, 0, strip, i);  // in the first row's place
          by_column = r == 0 ? result[i] : by_column + result[i];
          pin(by_column);
        }
      }
      if (Epilogue::kSummed == Summed::kByRow && strip == kStrips - 1) {
        store_row_sum(r, by_row);
        by_row = 0.0F;
      }
    }
    if constexpr (Epilogue::kSummed == Summed::kByColumn) store_column_sums(sums);
  }

  // Of all outputs so far, in FP8.
  __device__ float largest() const { return largest_; }

 private:
  static constexpr int kStrips = kTileWidth / kStrip / Epilogue::kParts;
  static constexpr int kPieces = kThreadRows * kStrips;

  // It moves in chunks as wide as its alignment, and an empty one has none.
  using Saved = Epilogue::Saved;
  using Chunk = std::conditional_t<alignof(Saved) == 16, uint4,
                                   std::conditional_t<alignof(Saved) == 8, uint2, unsigned>>;
  static constexpr int kChunks = sizeof(Saved) / sizeof(Chunk);
  static constexpr int kAhead = Epilogue::kIsGradient ? kInboxBytes / sizeof(Saved) : 0;

  static constexpr int kOutputs =
      sizeof(std::declval<Epilogue>().compute(0, 0, std::declval<Saved&>(), nullptr)) /
      sizeof(Eight);
  static_assert(!kFp8 || Epilogue::kSummed != Summed::kByRow);

  // The row and the strip. Going row by row needs the fewest registers for addresses, and the sums
  // leave only a few. But FP8's transpose takes a strip's rows together.
  __device__ static constexpr int2 place_of(int piece) {
    return kFp8 ? int2{piece % kThreadRows, piece / kThreadRows}
                : int2{piece / kStrips, piece % kStrips};
  }

  __device__ int strips() const { return (results_.columns - corner_.x) / kStrip; }
  __device__ std::int64_t column(int strip) const {
    return corner_.x + static_cast<std::int64_t>(threadIdx.x % 4 * 8) + strip * kStrip;
  }
  __device__ int row(int r) const {
    if constexpr (kFp8) return corner_.y + threadIdx.x % kWarpGroup / 4 * 4 + r;  // see map_of_a
    return corner_.y + threadIdx.x % kWarpGroup / kWarp * 16 + threadIdx.x % kWarp / 4 +
           r / 2 * 64 + r % 2 * 8;
  }
  __device__ bool holds(int r, int strip) const {
    return row(kFp8 ? 0 : r) < results_.rows && strip < strips();
  }
  __device__ Chunk* in_inbox(int piece, int chunk) const {
    return reinterpret_cast<Chunk*>(inbox_[threadIdx.x / kWarpGroup - 1]) +
           threadIdx.x % kWarpGroup + (piece % kAhead * kChunks + chunk) * kWarpGroup;
  }
  // The same thread of a warp group reads it back, so the threads' chunks can lie side by side.
  __device__ Chunk* in_saved(int r, int strip, int chunk) const {
    const std::int64_t first_strip =
        at(corner_.y / kTileHeight, results_.columns / kStrip, corner_.x / kStrip);
    return static_cast<Chunk*>(results_.saved) + threadIdx.x % kWarpGroup +
           (((first_strip + strip) * kThreadRows + r) * kChunks + chunk) * kWarpGroup;
  }

  __device__ void fetch(int piece) const {
    if constexpr (Epilogue::kIsGradient) {
      const auto [r, strip] = place_of(piece);
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        if (piece < kPieces && holds(r, strip))
          start_copy(in_inbox(piece, i), in_saved(r, strip, i));
      }
      commit_copies();
    }
  }

  __device__ Saved fetched(int piece) const {
    Saved saved{};
    if constexpr (Epilogue::kIsGradient) {
      Chunk chunks[kChunks];
#pragma unroll
      for (int i = 0; i < kChunks; ++i) chunks[i] = *in_inbox(piece, i);
      memcpy(&saved, chunks, sizeof(saved));
    }
    return saved;
  }

  __device__ void save(int r, int strip, const Saved& saved) const {
    if constexpr (!Epilogue::kIsGradient && kChunks > 0) {
      Chunk chunks[kChunks];
      memcpy(chunks, &saved, sizeof(saved));
#pragma unroll
      for (int i = 0; i < kChunks; ++i) __stwb(in_saved(r, strip, i), chunks[i]);
    }
  }

  // Returns the output's first part.
  __device__ Eight write(int piece, Sums (&sums)[2], uint2 (&bytes)[kOutputs][kThreadRows]) {
    const auto [r, strip] = place_of(piece);
    if constexpr (Epilogue::kIsGradient) wait_for_copies<kAhead - 1>();
    Eight result{};
    if (holds(r, strip)) {
      Saved saved = fetched(piece);
      Eight parts[Epilogue::kParts];
#pragma unroll
      for (int part = 0; part < Epilogue::kParts; ++part) {
#pragma unroll
        for (int i = 0; i < 8; ++i)
          parts[part][i] =
              value_of(sums, r, strip + part * kStrips, i) * (kFp8 ? sums_unit_ : 1.0F);
      }
      const auto output = epilogue_.compute(row(r), column(strip), saved, parts);
      save(r, strip, saved);
#pragma unroll
      for (int part = 0; part < kOutputs; ++part)
        store_output(output.of[part], r, column(strip) + part * results_.columns, bytes[part]);
      result = output.of[0];
    }
    fetch(piece + kAhead);
    return result;
  }

  __device__ void store_output(const Eight& values, int r, std::int64_t first_column,
                               uint2 (&bytes)[kThreadRows]) {
    const std::int64_t first = at(row(r), kOutputs * results_.columns, first_column);
    if constexpr (kFp8) {
#pragma unroll
      for (int i = 0; i < 8; ++i) largest_ = fmaxf(largest_, fabsf(values[i]));
      bytes[r] = to_fp8(values, to_output_, Epilogue::kIsGradient);
      __stwb(reinterpret_cast<uint2*>(static_cast<std::uint8_t*>(results_.out.values) + first),
             bytes[r]);
      if (r < kThreadRows - 1) return;
      auto* to = static_cast<std::uint8_t*>(results_.out.transposed) +
                 at(first_column, results_.rows, row(0));
#pragma unroll
      for (int i = 0; i < 8; ++i, to += results_.rows)
        __stwb(reinterpret_cast<unsigned*>(to), column_of(bytes, i));
    } else {
      store(static_cast<Bf16*>(results_.out.values) + first, values);
    }
  }

  __device__ void store_row_sum(int r, float sum) const {
    sum = row_reduce<Sum>(sum);
    if (threadIdx.x % 4 == 0 && row(r) < results_.rows)
      results_.partial_sums[at(corner_.x / kTileWidth, results_.rows, row(r))] = sum;
  }

  __device__ void store_column_sums(Sums (&sums)[2]) const {
    const int line = corner_.y / kTileHeight * 4 + threadIdx.x % kWarpGroup / kWarp;
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const float sum = sum_over_rows(eight_of(sums, 0, strip));
      if (strip < strips())
        results_.partial_sums[at(line, results_.columns, column(strip) + threadIdx.x % kWarp / 4)] =
            sum;
    }
  }

  const Epilogue& epilogue_;
  const Results& results_;
  Inbox& inbox_;
  int2 corner_;
  float sums_unit_, to_output_;
  float largest_ = 0.0F;
};

#endif

}  // namespace trainyard::kernels::hopper
