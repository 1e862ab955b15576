#pragma once

#include <cstdint>

struct CUstream_st;

// Kernels take dense row-major device memory that starts on a 16-byte boundary. They read and
// write the working type, compute in fp32, and add weight gradients to fp32 buffers.
namespace trainyard::kernels {

enum class Type : std::uint8_t { kFloat32, kBFloat16, kFloat16 };

struct Launch {
  Type type;
  CUstream_st* stream;
};

struct Extent {
  std::int64_t rows;
  std::int64_t columns;
};

// Sums over rows go through partial sums and not atomics, so that they repeat bit for bit.
constexpr std::int64_t kMaxPartialSums = 512;

// Where a kernel adds its sum over rows. With a null `total` it computes none.
struct ColumnSum {
  float* total = nullptr;    // [columns]
  float* scratch = nullptr;  // [kMaxPartialSums, columns]
};

}  // namespace trainyard::kernels
