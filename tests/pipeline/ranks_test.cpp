#include <c10/core/CPUAllocator.h>
#include <gmock/gmock.h>

#include <future>

#include "tests/support/learners.h"
#include "tests/support/tensors.h"

namespace trainyard {
namespace {

using distributed::Activity;
using distributed::Group;
using distributed::Verdict;

// Each rank is a thread, with a real store and real Gloo.
void on_ranks(
    int size, const std::function<void(Group&)>& work,
    const Group::Abandon& abandon = [](const Verdict& verdict) { FAIL() << verdict.message; },
    Seconds timeout = Seconds(60)) {
  // c10d's flight recorder is one for the process, and registers a new group without a lock.
  setenv("TORCH_FR_BUFFER_SIZE", "0", /*replace=*/1);
  const distributed::StoreServer server(0, /*loopback_only=*/true);
  std::vector<std::jthread> ranks;
  ranks.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    ranks.emplace_back([&, rank] {
      Group group({.rank = rank,
                   .size = size,
                   .address = "127.0.0.1",
                   .port = server.port(),
                   .launcher_serves_store = true},
                  timeout, abandon);
      work(group);
      group.disband();
    });
  }
}

// Counts a thread's tensors of an activation's size, and can refuse one of them.
class FailingAllocator : public c10::Allocator {
 public:
  static inline thread_local int count = 0;
  static inline thread_local int refused = -1;

  FailingAllocator() { c10::SetCPUAllocator(this); }
  FailingAllocator(const FailingAllocator&) = delete;
  FailingAllocator& operator=(const FailingAllocator&) = delete;
  ~FailingAllocator() override { c10::SetCPUAllocator(real_); }

  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes > 3600 && count++ == refused) throw std::bad_alloc();
    return real_->allocate(bytes);
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return real_->raw_deleter(); }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  c10::Allocator* real_ = c10::GetCPUAllocator();
};

void step_with_refusals(Group& group, const std::string& shard) {
  const models::ModelSpec spec = awkward_spec("llama");
  const data::Batch batch = batch_with(spec, {19, 7, 19, 11}, group.rank());
  const auto stepped = [&](int refused) {
    auto learner = make_learner(spec, on_cpu(at::kFloat),
                                {"train.micro_batch_size=2", "train.shard=" + shard}, group);
    FailingAllocator::count = 0;
    FailingAllocator::refused = group.leads() ? -1 : refused;
    const ops::StepState state = step(*learner, batch, 1e-3);
    return std::pair(std::move(learner), state);
  };
  const auto [expected, expected_state] = stepped(-1);
  const int allocations = static_cast<int>(group.min(FailingAllocator::count));
  // From the first micro-batch's forward to the last one's backward, whose reductions have begun.
  for (int tenth = 0; tenth <= 10; ++tenth) {
    const auto [found, state] = stepped((allocations - 1) * tenth / 10);
    EXPECT_EQ(found->stepper.plan().micro_batch_size, 1) << tenth;
    EXPECT_NEAR(state.loss, expected_state.loss, 1e-5);
    EXPECT_NEAR(state.gradient_norm, expected_state.gradient_norm, 1e-5);
    EXPECT_TRUE(Close(first_moments(*found), first_moments(*expected), 1e-5)) << tenth;
  }
}

TEST(Ranks, OneRunsOutOfMemoryAndAllMakeTheSameUpdate) {
  const FailingAllocator allocator;
  for (const char* shard : {"none", "optimizer", "weights"}) {
    on_ranks(2, [&](Group& group) { step_with_refusals(group, shard); });
  }
}

TEST(Ranks, ThoseWithoutRowsOrWeightsTakePart) {
  // The embedding is most of this model, so some shards are empty.
  const models::ModelSpec spec = models::new_spec({"gpt2", 1, 8, 1, 1, 8, 19, 5000, true});
  const auto alone = make_learner(spec, on_cpu(at::kFloat), {});
  for (int count = 0; count < 2; ++count) step(*alone, batch_with(spec, {19}), 1e-3);
  on_ranks(4, [&](Group& group) {
    const auto learner = make_learner(spec, on_cpu(at::kFloat), {"train.shard=optimizer"}, group);
    EXPECT_TRUE(group.any(learner->model.store().owned().size() == 0));
    const std::vector<std::int64_t> rows(group.share_of(1).count, 19);
    for (int count = 0; count < 2; ++count) step(*learner, batch_with(spec, rows), 1e-3);
    EXPECT_TRUE(Close(learner->model.store().working(), alone->model.store().working(), 1e-5));
  });
}

TEST(Ranks, TwoHostsEachShardTheirOwnCopyOfTheWeights) {
  const models::ModelSpec spec = awkward_spec("qwen3");
  const data::Batch batch = batch_with(spec, {19, 7, 19, 11, 3});
  const auto alone = make_learner(spec, on_cpu(at::kFloat), {"optimizer.name=muon"});
  std::array<ops::StepState, 3> expected;
  for (ops::StepState& state : expected) state = step(*alone, batch, 1e-2);
  on_ranks(4, [&](Group& group) {
    const auto learner = make_learner(
        spec, on_cpu(at::kFloat),
        {"optimizer.name=muon", "train.shard=weights", "train.micro_batch_size=1"}, group, {}, 2);
    EXPECT_EQ(learner->stepper.plan().shards, 2);
    const auto [first, count] = group.share_of(std::ssize(batch));
    for (const ops::StepState& wanted : expected) {
      const ops::StepState state =
          step(*learner, {batch.begin() + first, batch.begin() + first + count}, 1e-2);
      EXPECT_NEAR(state.loss, wanted.loss, 1e-5);
      EXPECT_NEAR(state.gradient_norm, wanted.gradient_norm, 1e-4);
    }
  });
}

TEST(Ranks, OneThatLivesButHangsIsNamed) {
  std::promise<std::string> message;
  const std::shared_future<std::string> named = message.get_future();
  std::once_flag once;
  const auto work = [&](Group& group) {
    const distributed::Scope computing = group.during(Activity::kComputing);
    if (group.rank() == 1) named.wait();
    group.barrier();
  };
  on_ranks(
      3, work,
      [&](const Verdict& verdict) {
        std::call_once(once, [&] { message.set_value(verdict.message); });
      },
      Seconds(1));
  EXPECT_THAT(named.get(), testing::ContainsRegex("stuck in rank 1 on [^,]*;"));
}

}  // namespace
}  // namespace trainyard
