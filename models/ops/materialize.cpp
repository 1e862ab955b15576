#include "models/ops/materialize.h"

#include <algorithm>

#include "models/ops/function.h"
#include "models/ops/gemm.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"
#include "models/ops/split_gemm.h"

namespace trainyard::ops {
namespace {

// Calls use(first row, slab) for each slab of the weight, in the type of x.
template <class Use>
void for_each_slab(const Weight& weight, const at::Tensor& x, const Use& use) {
  // For a few tokens the time goes into reading, so the slab must stay in a CPU's cache.
  const std::int64_t values = x.is_cpu() && extent_of(x).rows < 16 ? 1 << 18 : 1 << 24;
  std::int64_t first = 0;
  for (const StoredRows& stored : weight.compressed) {
    const Nf4* quantized = std::get_if<Nf4>(&stored);
    const at::Tensor rows =
        quantized == nullptr ? std::get<at::Tensor>(stored) : quantized->dequantized();
    for (const at::Tensor& slab : rows.split(1 + (values / rows.size(1)))) {
      use(first, slab.to(x.scalar_type()));
      first += slab.size(0);
    }
  }
}

struct CompressedGemm : torch::autograd::Function<CompressedGemm> {
  static at::Tensor forward(Context* context, const at::Tensor& x, const Weight& weight) {
    stash(context, weight);
    if (fits_split_gemm(x, weight)) return split_gemm(x, weight);
    at::Tensor y = empty_rows(x, weight.value.size(0), x.scalar_type());
    for_each_slab(weight, x, [&](std::int64_t first, const at::Tensor& slab) {
      y.narrow(-1, first, slab.size(0)).copy_(reference_gemm(x, slab));
    });
    return y;
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const at::Tensor& dy = gradients[0];
    at::Tensor dx;
    for_each_slab(unstash<Weight>(context), dy, [&](std::int64_t first, const at::Tensor& slab) {
      const at::Tensor share = reference_gemm(dy.narrow(-1, first, slab.size(0)), slab.t());
      dx = dx.defined() ? dx.add_(share) : share;
    });
    return {dx, {}};
  }
};

bool fits_kernel(const at::Tensor& matrix) {
  return matrix.size(1) % kernels::kMaterializeMultiple == 0;
}

// Of the layer that starts at this row.
kernels::LowRankUpdate update_at(const Adapter& adapter, std::int64_t row) {
  const auto part = std::ranges::find(adapter.parts, row, &Adapter::Part::first_row);
  if (!adapter.folds || part == adapter.parts.end()) return {};
  return {pointer(adapter.share(adapter.a.value, 0, part - adapter.parts.begin())),
          pointer(part->b.value), adapter.rank(), static_cast<float>(adapter.scale)};
}

// A dense weight, cut where its adapters begin and end.
std::vector<StoredRows> layers_of(const Projection& projection) {
  std::vector<std::int64_t> cuts;
  for (const Adapter::Part& part : projection.adapter.parts)
    cuts.insert(cuts.end(), {part.first_row, part.first_row + part.b.value.size(0)});
  std::vector<StoredRows> layers;
  for (const at::Tensor& rows : projection.weight.value.tensor_split(cuts)) {
    if (rows.size(0) > 0) layers.emplace_back(rows);
  }
  return layers;
}

void write_rows(const Nf4& stored, const kernels::LowRankUpdate& update, const at::Tensor& out) {
  const Span span("dequantize", {stored.packed, out});
  if (fits_kernel(out)) {
    kernels::dequantize(launch_for(out), extent_of(out), stored.argument(), update, pointer(out));
  } else {
    out.copy_(stored.dequantized());
  }
}

void write_rows(const at::Tensor& stored, const kernels::LowRankUpdate& update,
                const at::Tensor& out) {
  const Span span(update.rank > 0 ? "fold adapter" : "upcast", {stored, out});
  if (update.rank > 0) {
    kernels::fold(launch_for(out), extent_of(out), pointer(stored), update, pointer(out));
  } else {
    out.copy_(stored);
  }
}

}  // namespace

at::Tensor compressed_gemm(const at::Tensor& x, const Weight& weight) {
  return CompressedGemm::apply(x, weight);
}

bool can_fold(const Projection& projection) {
  const Adapter& adapter = projection.adapter;
  const Weight& weight = projection.weight;
  return adapter.defined() && adapter.dropout.rate == 0 && !weight.fp8_scales.defined() &&
         kernels::is_foldable_rank(adapter.rank()) && fits_kernel(weight.value) &&
         weight.value.is_cuda() && kernels::can_fold(launch_for(weight.value).type);
}

at::Tensor materialize(const Projection& projection) {
  const Weight& weight = projection.weight;
  if (!weight.is_compressed() && !projection.adapter.folds) return weight.value;
  at::Tensor matrix = weight.value.new_empty(weight.value.sizes());
  std::int64_t first = 0;
  for (const StoredRows& layer :
       weight.is_compressed() ? weight.compressed : layers_of(projection)) {
    const Nf4* quantized = std::get_if<Nf4>(&layer);
    const at::Tensor out = matrix.narrow(
        0, first, quantized == nullptr ? std::get<at::Tensor>(layer).size(0) : quantized->rows);
    const kernels::LowRankUpdate update = update_at(projection.adapter, first);
    std::visit([&](const auto& stored) { write_rows(stored, update, out); }, layer);
    first += out.size(0);
  }
  return matrix;
}

}  // namespace trainyard::ops
