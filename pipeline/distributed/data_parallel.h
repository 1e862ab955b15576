#pragma once

#include <memory>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "models/layers/language_model.h"
#include "pipeline/distributed/group.h"

namespace trainyard::distributed {

// Keeps the ranks' parts of one parameter store in step. All ranks make the same calls. On a GPU
// none within a step waits on the host, so they can be part of a CUDA graph.
//
// Not c10d::Reducer: it needs autograd's gradient hooks, which our backward bypasses, and it only
// all-reduces.
class DataParallel : public models::BucketHooks {
 public:
  // Gets whole stacks of the summed gradient, and where they lie in the layout.
  using EditGradient = std::function<void(models::Range, const at::Tensor&)>;

  // The kind that the model's shard needs. It becomes the model's hooks.
  static std::unique_ptr<DataParallel> attach(Group& group, models::LanguageModel& model);

  [[nodiscard]] Group& group() const { return group_; }
  [[nodiscard]] const models::ParameterStore& store() const { return store_; }

  // Whether a training pass makes collectives. `is_last` says that it ends the step's accumulation.
  [[nodiscard]] virtual bool communicates(bool is_last) const = 0;
  // Whether the last pass makes other collectives than those before it.
  [[nodiscard]] virtual bool last_pass_differs() const = 0;
  // After end_pass() of the last one, the gradient is summed.
  virtual void begin_training(bool is_last) = 0;
  // What this rank sends in a step of so many passes, if the collectives go round a ring.
  [[nodiscard]] virtual double bytes_sent(std::int64_t passes) const = 0;

  // This rank's part of the summed gradient, of which it measures the norm.
  [[nodiscard]] virtual at::Tensor gradient_shard() const = 0;
  // Lets each block's gradient be edited by a rank that updates it, or on that rank's behalf.
  virtual void edit_whole_gradients(const EditGradient& edit) = 0;
  // After each rank has updated what it owns.
  virtual void end_update() {}

  // Between steps: puts a bucket of the ranks' owned fp32 buffers together, for the rank `root`.
  // The result may lie in the gradient's memory, which the caller clears in the end.
  [[nodiscard]] virtual at::Tensor gather(const at::Tensor& owned, std::size_t bucket,
                                          int root) = 0;

  // Replaces each fp32 tensor with its sum over the ranks, in one collective.
  void sum(const std::vector<at::Tensor>& tensors);
  // Replaces each value of a dense tensor with the largest of any rank.
  void maximum(const at::Tensor& tensor);

 protected:
  using Works = std::vector<c10::intrusive_ptr<c10d::Work>>;

  DataParallel(Group& group, const models::ParameterStore& store) : group_(group), store_(store) {}

  // Empties the list.
  void wait_for(Works& works);
  // Also on the host, so that the watchdog sees a GPU that hangs.
  void wait_on_host(Works& works);

 private:
  Group& group_;
  const models::ParameterStore& store_;
};

}  // namespace trainyard::distributed
