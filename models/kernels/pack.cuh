#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace trainyard::kernels {

template <int N>
struct Floats {
  float values[N];

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
};

// Of results that lie side by side in one matrix.
template <int N, int kParts = 1>
struct Parts {
  Floats<N> of[kParts];
};

template <class T>
constexpr int kWidePack = 16 / sizeof(T);

// N neighbouring elements that move in one memory instruction.
template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  T values[N];

  __device__ float operator[](int i) const { return static_cast<float>(values[i]); }
  __device__ static Pack rounded(const Floats<N>& floats) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < N; ++i) pack.values[i] = static_cast<T>(floats[i]);
    return pack;
  }
};

// 16-bit values are held as words: an array of them would take a register each.
template <class T>
struct alignas(16) Pack<T, 8> {
  static_assert(sizeof(T) == 2);
  std::uint32_t pairs[4];

  __device__ float operator[](int i) const {
    const std::uint32_t pair = pairs[i / 2];
    if constexpr (std::is_same_v<T, __half>) {
      return __half2float(__ushort_as_half(i % 2 == 0 ? pair & 0xFFFFU : pair >> 16U));
    } else {
      return __uint_as_float(i % 2 == 0 ? pair << 16U : pair & 0xFFFF0000U);
    }
  }
  __device__ static Pack rounded(const Floats<8>& floats) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (std::is_same_v<T, __half>) {
        const __half2 pair = __floats2half2_rn(floats[2 * i], floats[2 * i + 1]);
        pack.pairs[i] = reinterpret_cast<const std::uint32_t&>(pair);
      } else {
        const __nv_bfloat162 pair = __floats2bfloat162_rn(floats[2 * i], floats[2 * i + 1]);
        pack.pairs[i] = reinterpret_cast<const std::uint32_t&>(pair);
      }
    }
    return pack;
  }
};

template <int N, class T>
__device__ Pack<T, N> load(const T* from) {
  return *reinterpret_cast<const Pack<T, N>*>(from);
}

// To global memory. The intrinsic keeps the compiler from splitting the store into words.
template <int N, class T>
__device__ void store(T* to, const Pack<T, N>& pack) {
  if constexpr (sizeof(pack) == sizeof(uint4)) {
    uint4 bits;
    memcpy(&bits, &pack, sizeof(bits));
    __stwb(reinterpret_cast<uint4*>(to), bits);
  } else {
    *reinterpret_cast<Pack<T, N>*>(to) = pack;
  }
}

template <int N, class T>
__device__ void store(T* to, const Floats<N>& floats) {
  store(to, Pack<T, N>::rounded(floats));
}

}  // namespace trainyard::kernels
