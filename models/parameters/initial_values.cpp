#include "models/parameters/initial_values.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <xxhash.h>

#include <numbers>

namespace trainyard::models {
namespace {

// Each run of values has a generator of its own, so that all cores can draw.
constexpr std::int64_t kRun = 1 << 16;

void draw_run(const Parameter& parameter, std::int64_t run, const at::Tensor& values,
              std::uint64_t seed) {
  const std::string label = parameter.name + "#" + std::to_string(run);
  const at::Generator generator =
      at::detail::createCPUGenerator(XXH3_64bits_withSeed(label.data(), label.size(), seed));
  const auto [mean, deviation, is_uniform] = parameter.initial;
  const double bound = std::numbers::sqrt3 * deviation;
  if (is_uniform) {
    values.uniform_(mean - bound, mean + bound, generator);
  } else {
    values.normal_(mean, deviation, generator);
  }
}

// One piece travels to a GPU while the next is drawn.
void draw(const Parameter& parameter, const at::Tensor& flat, std::uint64_t seed) {
  constexpr std::int64_t kRunsAtOnce = 128;
  if (parameter.initial.deviation == 0) {
    flat.fill_(parameter.initial.mean);
    return;
  }
  std::int64_t first_run = 0;
  for (const at::Tensor& piece : flat.split(kRunsAtOnce * kRun)) {
    const at::Tensor values =
        at::empty(piece.sizes(), at::dtype(at::kFloat).pinned_memory(piece.is_cuda()));
    const std::vector<at::Tensor> runs = values.split(kRun);
    at::parallel_for(0, std::ssize(runs), 1, [&](std::int64_t run, std::int64_t end) {
      for (; run < end; ++run) draw_run(parameter, first_run + run, runs[run], seed);
    });
    piece.copy_(values.to(piece.device(), /*non_blocking=*/true));
    first_run += kRunsAtOnce;
  }
}

}  // namespace

void initialize(const Parameter& parameter, const ops::StoredRows& destination,
                std::uint64_t seed) {
  if (const auto* quantized = std::get_if<ops::Nf4>(&destination)) {
    const at::Tensor values = quantized->levels.new_empty(parameter.shape);
    draw(parameter, values.view(-1), seed);
    quantized->quantize(values);
  } else {
    draw(parameter, std::get<at::Tensor>(destination).view(-1), seed);
  }
}

}  // namespace trainyard::models
