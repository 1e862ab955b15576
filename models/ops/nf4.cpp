#include "models/ops/nf4.h"

#include <ATen/ATen.h>

#include <cmath>

#include "models/ops/kernel_arguments.h"

namespace trainyard::ops {
namespace {

using kernels::kNf4Block;
using kernels::kNf4NestedBlock;

std::int64_t groups_of(std::int64_t size, std::int64_t count) { return (count + size - 1) / size; }

// Quantiles of the normal distribution, from the QLoRA paper.
at::Tensor normal_levels() {
  return at::tensor({-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
                     -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0,
                     0.07958029955625534, 0.16093020141124725, 0.24611230194568634,
                     0.33791524171829224, 0.44070982933044434, 0.5626170039176941,
                     0.7229568362236023, 1.0})
      .to(at::kFloat);
}

at::Tensor midpoints(const at::Tensor& sorted) {
  return (sorted.slice(0, 0, -1) + sorted.slice(0, 1)) / 2;
}

// The 256 levels of "dynamic" 8-bit quantization: seven decades, each with twice as many evenly
// spaced levels as the one below it.
at::Tensor dynamic_levels() {
  std::vector<at::Tensor> all{at::tensor({0.0F, 1.0F})};
  for (int decade = 0; decade < 7; ++decade) {
    const at::Tensor levels =
        midpoints(at::linspace(0.1, 1, (1 << decade) + 1, at::kFloat)) * std::pow(10, decade - 6);
    all.insert(all.end(), {levels, -levels});
  }
  return std::get<0>(at::cat(all).sort());
}

// [blocks, size], with zeros after the last value.
at::Tensor in_blocks(const at::Tensor& flat, std::int64_t size) {
  const std::int64_t missing = (groups_of(size, flat.numel()) * size) - flat.numel();
  return (missing == 0 ? flat : at::constant_pad_nd(flat, {0, missing})).view({-1, size});
}

// Writes each block's absmax, and returns the index of each value's nearest level, as uint8.
at::Tensor nearest_levels(const at::Tensor& blocks, const at::Tensor& levels,
                          const at::Tensor& absmax) {
  absmax.copy_(blocks.abs().amax(1));
  const at::Tensor scaled = blocks * absmax.clamp_min(1e-38).reciprocal().unsqueeze(1);
  return at::bucketize(scaled.flatten(), midpoints(levels), /*out_int32=*/true).to(at::kByte);
}

at::Tensor scaled_blocks(const at::Tensor& flat, std::int64_t size, const at::Tensor& scales) {
  return in_blocks(flat, size).mul_(scales.unsqueeze(1)).flatten().slice(0, 0, flat.numel());
}

}  // namespace

Nf4 Nf4::zeros(at::IntArrayRef shape, bool double_quantized, at::Device device) {
  const at::TensorOptions bytes = at::dtype(at::kByte).device(device);
  const at::TensorOptions fp32 = bytes.dtype(at::kFloat);
  const std::int64_t values = shape[0] * shape[1];
  const std::int64_t blocks = groups_of(kNf4Block, values);
  Nf4 matrix{shape[0], shape[1], at::zeros({groups_of(2, values)}, bytes),
             normal_levels().to(device),
             at::zeros({double_quantized ? groups_of(kNf4NestedBlock, blocks) : blocks}, fp32)};
  if (!double_quantized) return matrix;
  matrix.codes = at::zeros({blocks}, bytes);
  matrix.code_levels = dynamic_levels().to(device);
  matrix.offset = at::zeros({}, fp32);
  return matrix;
}

void Nf4::quantize(const at::Tensor& matrix) const {
  constexpr std::int64_t kAtOnce = 1 << 22;
  const at::Tensor flat = matrix.flatten();
  const at::Tensor absmax = codes.defined() ? scales.new_empty(codes.sizes()) : scales;
  for (std::int64_t first = 0; first < flat.numel(); first += kAtOnce) {
    const auto part = [&](const at::Tensor& all, std::int64_t values_each) {
      return all.slice(0, first / values_each, (first + kAtOnce) / values_each);
    };
    const at::Tensor pairs = nearest_levels(in_blocks(part(flat, 1).to(at::kFloat), kNf4Block),
                                            levels, part(absmax, kNf4Block))
                                 .view({-1, 2})
                                 .slice(0, 0, part(packed, 2).numel());
    part(packed, 2).copy_(pairs.select(1, 1).add(pairs.select(1, 0), 16));
  }
  if (!codes.defined()) return;
  offset.copy_(absmax.mean(at::kDouble));  // in fp32, the sum would depend on the device
  codes.copy_(nearest_levels(in_blocks(absmax - offset, kNf4NestedBlock), code_levels, scales)
                  .slice(0, 0, codes.numel()));
}

at::Tensor Nf4::dequantized() const {
  const at::Tensor absmax = codes.defined()
                                ? scaled_blocks(code_levels.index_select(0, codes.to(at::kInt)),
                                                kNf4NestedBlock, scales) +
                                      offset
                                : scales;
  // Each byte's two values move as one 64-bit element, for which the lookup is quick.
  const at::Tensor pairs = at::cartesian_prod({levels, levels}).view(at::kLong).flatten();
  const at::Tensor values = pairs.index_select(0, packed.to(at::kInt)).view(at::kFloat);
  return scaled_blocks(values, kNf4Block, absmax).slice(0, 0, rows * columns).view({rows, columns});
}

kernels::Nf4Matrix Nf4::argument() const {
  return {pointer<std::uint8_t>(packed), pointer<float>(levels),      pointer<float>(scales),
          pointer<std::uint8_t>(codes),  pointer<float>(code_levels), pointer<float>(offset)};
}

}  // namespace trainyard::ops
