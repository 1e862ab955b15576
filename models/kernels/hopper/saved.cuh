#pragma once

#include "models/kernels/hopper/epilogue.cuh"

// What an activation saves for its gradient. In FP8 each value takes a byte, as an integer, which
// needs no scale from earlier steps. On normally distributed inputs it errs by 0.4%, and e4m3 by
// 2.7%. An outlier makes only its 7 neighbours coarse.
namespace trainyard::kernels::hopper {

// The integers nearest to values x factor + zero, which must lie between 0 and 255.
__device__ inline uint2 to_bytes(const Eight& values, float factor, float zero) {
  const auto one = [&](int i) {  // from 2^23 on, a float's lowest byte counts in ones
    return __float_as_uint(fmaf(values[i], factor, 0x1p23F + zero));
  };
  const auto two = [&](int i) { return __byte_perm(one(i), one(i + 1), 0x40); };
  return {__byte_perm(two(0), two(2), 0x5410), __byte_perm(two(4), two(6), 0x5410)};
}

// (Byte i - zero) x unit. That is exact for a unit in bf16, and faster than a conversion.
__device__ inline float from_bytes(uint2 bytes, int i, float unit, float zero) {
  constexpr float kBase = 0x1p15F;  // whose second byte counts in ones
  const unsigned bits =
      __byte_perm(i < 4 ? bytes.x : bytes.y, __float_as_uint(kBase), 0x7404 + (i % 4 << 4));
  return fmaf(__uint_as_float(bits), unit, -(kBase + zero) * unit);
}

// GELU's slopes. Forward has most of their terms anyway, which leaves backward one multiplication.
template <bool kFp8>
struct Slopes {
  Packed values;

  __device__ static Slopes rounded(const Eight& slopes) { return {Packed::rounded(slopes)}; }
  __device__ float operator[](int i) const { return values[i]; }
};

template <>
struct Slopes<true> {
  static constexpr float kUnit = 0x1p-7F;
  static constexpr float kZero = 64;  // they lie between -0.13 and 1.13
  uint2 bytes;

  __device__ static Slopes rounded(const Eight& slopes) {
    return {to_bytes(slopes, 1 / kUnit, kZero)};
  }
  __device__ float operator[](int i) const { return from_bytes(bytes, i, kUnit, kZero); }
};

// A gated activation's inputs. Part 0 is the gates, and part 1 the ups.
template <bool kFp8>
struct GatesAndUps {
  Packed values[2];

  __device__ void set(int part, const Eight& inputs) { values[part] = Packed::rounded(inputs); }
  __device__ float get(int part, int i) const { return values[part][i]; }
};

// Each part has a unit of its own, from its largest value.
template <>
struct GatesAndUps<true> {
  static constexpr float kZero = 128;
  unsigned bytes[2][2];
  Bf16 units[2];

  __device__ void set(int part, const Eight& inputs) {
    float largest = 0x1p-100F;
#pragma unroll
    for (int i = 0; i < 8; ++i) largest = fmaxf(largest, fabsf(inputs[i]));
    units[part] = __float2bfloat16_rn(largest * (1 / 126.75F));  // with room for its rounding
    const uint2 words = to_bytes(inputs, __fdividef(1.0F, units[part]), kZero);
    bytes[part][0] = words.x;
    bytes[part][1] = words.y;
  }
  __device__ float get(int part, int i) const {
    return from_bytes({bytes[part][0], bytes[part][1]}, i, units[part], kZero);
  }
};

static_assert(sizeof(Slopes<false>) == saved_bytes(false, false) &&
              sizeof(Slopes<true>) == saved_bytes(false, true) &&
              sizeof(GatesAndUps<false>) == saved_bytes(true, false) &&
              sizeof(GatesAndUps<true>) == saved_bytes(true, true));

}  // namespace trainyard::kernels::hopper
