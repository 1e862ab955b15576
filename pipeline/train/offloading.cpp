#include "pipeline/train/offloading.h"

#include <ATen/ATen.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "pipeline/hardware/pinning.h"

namespace trainyard {
namespace {

// What is queued on the first from now on follows what is queued on the second so far.
void follow(const std::optional<c10::Stream>& later, const std::optional<c10::Stream>& earlier) {
  if (!later || !earlier) return;
  c10::Event event(at::kCUDA);
  event.record(*earlier);
  event.block(*later);
}

}  // namespace

double OffloadedState::device_bytes(double parameters, double bytes_each) {
  return kUnderWay * std::min<double>(parameters, kPiece) * bytes_each;
}

OffloadedState::OffloadedState(ops::AdamWTensors tensors, std::vector<Buffer> on_host)
    : tensors_(std::move(tensors)),
      on_host_(std::move(on_host)),
      staging_(tensors_.gradient.new_empty({kUnderWay, std::ssize(on_host_), range_of(0).size})) {
  std::vector<at::Tensor> buffers;
  buffers.reserve(on_host_.size());
  for (const Buffer buffer : on_host_) buffers.push_back(tensors_.*buffer);
  pins_ = hardware::clear_and_pin(buffers, staging_.device());
  if (!staging_.is_cuda()) return;
  if (staging_.numel() > 0 && std::ranges::count(pins_, nullptr) > 0)
    spdlog::warn("the system refuses to pin the offloaded state, so its copies will be slow");
  for (Stream* stream : {&uploads_, &downloads_})
    *stream = c10::impl::VirtualGuardImpl(at::kCUDA).getStreamFromGlobalPool(staging_.device());
}

models::Range OffloadedState::range_of(std::int64_t piece) const {
  return {piece * kPiece, std::min(kPiece, tensors_.gradient.numel() - (piece * kPiece))};
}

ops::AdamWTensors OffloadedState::on_device(std::int64_t piece) const {
  using Tensors = ops::AdamWTensors;
  using kernels::kParameterTile;
  const models::Range range = range_of(piece);
  const models::Range tiles{range.offset / kParameterTile, range.size / kParameterTile};
  Tensors part = tensors_;
  for (const Buffer buffer : {&Tensors::master, &Tensors::gradient, &Tensors::working})
    part.*buffer = range.of(tensors_.*buffer);
  for (const Buffer buffer : {&Tensors::tile_rules, &Tensors::tile_lr_scales})
    part.*buffer = tiles.of(tensors_.*buffer);
  const at::Tensor staged = staging_[piece % staging_.size(0)].narrow(1, 0, range.size);
  for (std::int64_t index = 0; index < staged.size(0); ++index)
    part.*on_host_[index] = staged[index];
  return part;
}

void OffloadedState::for_each_piece(const std::vector<Buffer>& uses, const Update& update) const {
  const auto move = [&](std::int64_t piece, const Stream& stream, bool to_device) {
    const c10::OptionalStreamGuard on_stream(stream);
    const ops::AdamWTensors part = on_device(piece);
    for (const Buffer buffer : uses) {
      if (std::ranges::count(on_host_, buffer) == 0) continue;
      const at::Tensor home = range_of(piece).of(tensors_.*buffer);
      (to_device ? part.*buffer : home)
          .copy_(to_device ? home : part.*buffer, /*non_blocking=*/true);
    }
  };
  Stream compute;
  if (staging_.is_cuda())
    compute = c10::impl::VirtualGuardImpl(at::kCUDA).getStream(staging_.device());
  // A rank that owns nothing still counts the step.
  const std::int64_t pieces =
      std::max<std::int64_t>(1, (tensors_.gradient.numel() + kPiece - 1) / kPiece);
  follow(uploads_, compute);
  for (std::int64_t piece = -1; piece <= pieces; ++piece) {
    follow(compute, uploads_);
    follow(uploads_, downloads_);  // the next piece takes the place of the last one to leave
    follow(downloads_, compute);
    if (piece + 1 < pieces) move(piece + 1, uploads_, /*to_device=*/true);
    if (piece > 0) move(piece - 1, downloads_, /*to_device=*/false);
    if (piece >= 0 && piece < pieces) update(on_device(piece), range_of(piece));
  }
  follow(compute, downloads_);
}

}  // namespace trainyard
