#pragma once

#include <cstddef>

namespace trainyard::models {

// What goes on around a model's buckets when several ranks share the work. Forward visits the
// buckets in their order, and backward in the reverse one.
class BucketHooks {
 public:
  BucketHooks() = default;
  BucketHooks(const BucketHooks&) = delete;
  BucketHooks& operator=(const BucketHooks&) = delete;
  virtual ~BucketHooks() = default;

  virtual void before_forward(std::size_t /*bucket*/) {}
  // Its gradients are final, and the backward of the bucket before it comes next.
  virtual void after_backward(std::size_t /*bucket*/) {}

  // Before a pass without backward.
  virtual void begin_inference() {}
  // After any pass, also one that has failed.
  virtual void end_pass() {}
  // Where the ranks make unlike numbers of passes without backward, each calls this after its last
  // one, and before any other collective. It is what torch.distributed calls Join.
  virtual void join() {}
};

}  // namespace trainyard::models
