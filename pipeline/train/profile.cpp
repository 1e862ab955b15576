#include "pipeline/train/profile.h"

#include <torch/csrc/autograd/profiler_kineto.h>

#include <algorithm>
#include <map>

#include "models/ops/attention.h"
#include "models/ops/span.h"

namespace trainyard {
namespace {

namespace kineto = torch::autograd::profiler;
using kineto::KinetoEvent;

struct Spent {
  double calls = 0;
  double nanoseconds = 0;
};

std::unique_ptr<kineto::ProfilerResult> record_events(const std::function<void()>& work,
                                                      bool on_gpu, ops::Costs& costs) {
  using namespace torch::profiler::impl;
  setenv("KINETO_LOG_LEVEL", "5", /*replace=*/0);  // or it calls a missing GPU an error
  const ProfilerConfig config(ProfilerState::KINETO);
  std::set<ActivityType> activities{ActivityType::CPU};
  if (on_gpu) activities.insert(ActivityType::CUDA);
  kineto::prepareProfiler(config, activities);
  kineto::enableProfiler(config, activities);
  const auto stop = [] {
    ops::Span::count_in(nullptr);
    return kineto::disableProfiler();
  };
  ops::Span::count_in(&costs);
  try {
    work();
  } catch (...) {
    stop();
    throw;
  }
  return stop();
}

// Our spans and LibTorch's operators count as work; autograd's nodes around them do not.
std::string work_named(const std::string& call, const ops::Costs& costs) {
  if (costs.contains(call)) return call;
  if (!call.starts_with("aten::")) return "";
  const bool is_attention = call.find("attention") != std::string::npos;
  return is_attention ? ops::kAttentionGradientSpan : call;  // its forward is inside a span
}

// Each thread's calls in order, the outer before the inner.
std::vector<const KinetoEvent*> host_calls(const std::vector<KinetoEvent>& events) {
  std::vector<const KinetoEvent*> calls;
  for (const KinetoEvent& event : events) {
    if (event.deviceType() == at::kCPU && event.linkedCorrelationId() == 0) calls.push_back(&event);
  }
  std::ranges::sort(calls, {}, [](const KinetoEvent* call) {
    return std::tuple(call->startThreadId(), call->startNs(), ~call->durationNs());
  });
  return calls;
}

// A kernel belongs to the outermost piece of work around the call that has started it.
std::map<std::string, Spent> time_by_work(const std::vector<KinetoEvent>& events, bool on_gpu,
                                          const ops::Costs& costs) {
  std::map<std::string, Spent> spent;
  std::map<std::uint64_t, std::string> work_of_call;
  const KinetoEvent* outer = nullptr;
  for (const KinetoEvent* call : host_calls(events)) {
    if (work_named(call->name(), costs).empty()) continue;
    if (outer == nullptr || call->startThreadId() != outer->startThreadId() ||
        call->startNs() >= outer->endNs()) {
      outer = call;
      Spent& total = spent[work_named(call->name(), costs)];
      total.calls += 1;
      if (!on_gpu) total.nanoseconds += static_cast<double>(call->durationNs());
    }
    work_of_call[call->correlationId()] = work_named(outer->name(), costs);
  }
  for (const KinetoEvent& kernel : events) {
    const bool is_label = kernel.name().starts_with("nccl:");  // around its own kernel
    if (kernel.deviceType() != at::kCUDA || is_label) continue;
    const auto work = work_of_call.find(kernel.linkedCorrelationId());
    spent[work == work_of_call.end() ? "other" : work->second].nanoseconds +=
        static_cast<double>(kernel.durationNs());
  }
  return spent;
}

// Kineto only logs a failure, so a file that is known to be new shows the success.
void save_trace(kineto::ProfilerResult& recorded, const std::filesystem::path& trace) {
  const std::filesystem::path partial = trace.string() + ".partial";
  std::filesystem::remove(partial);
  recorded.save(partial);
  if (!std::filesystem::exists(partial))
    throw std::runtime_error("cannot write the trace to " + trace.string());
  std::filesystem::rename(partial, trace);
}

}  // namespace

Json profile(const std::function<void()>& take_steps, int steps, bool on_gpu,
             const std::filesystem::path& trace) {
  ops::Costs costs;
  const auto recorded = record_events(take_steps, on_gpu, costs);
  std::map<std::string, Spent> spent = time_by_work(recorded->events(), on_gpu, costs);
  save_trace(*recorded, trace);

  // Five GEMMs for forward's two. With recomputation, forward runs more often.
  costs[ops::kAttentionGradientSpan].flops = 2.5 * costs[ops::kAttentionSpan].flops *
                                             spent[ops::kAttentionGradientSpan].calls /
                                             std::max(spent[ops::kAttentionSpan].calls, 1.0);
  double total = 0;
  for (const auto& [work, time] : spent) total += time.nanoseconds;
  if (total == 0)
    throw std::runtime_error("the profiler saw no kernels; is another one attached to the GPU?");

  std::vector<Json> rows;
  for (const auto& [work, time] : spent) {
    if (time.nanoseconds == 0) continue;
    const auto rate = [&](double amount) {
      return amount > 0 ? Json(amount / time.nanoseconds) : Json();
    };
    rows.push_back({{"work", work},
                    {"calls", std::llround(time.calls / steps)},
                    {"ms", time.nanoseconds / steps / 1e6},
                    {"percent", 100 * time.nanoseconds / total},
                    {"gb_per_s", rate(costs[work].bytes)},
                    {"tflops", rate(costs[work].flops / 1e3)}});
  }
  std::ranges::sort(rows, std::greater(), [](const Json& row) { return row["ms"].get<double>(); });
  return rows;
}

}  // namespace trainyard
