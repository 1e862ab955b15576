#include <set>

#include "pipeline/checkup/diagnosis.h"
#include "pipeline/checkup/stress.h"
#include "pipeline/hardware/gpu_monitor.h"
#include "tests/support/temp_folder.h"

namespace trainyard::checkup {
namespace {

using testing::HasSubstr;

TEST(StressSearch, FindsTheExactLimitAndSeesTheNextFail) {
  for (std::int64_t limit = 0; limit <= 140; ++limit) {
    std::set<std::int64_t> asked;
    const auto fits = [&](std::int64_t rows) {
      EXPECT_TRUE(asked.insert(rows).second);
      return rows <= limit;
    };
    EXPECT_EQ(largest_that_fits(fits, 130), std::min<std::int64_t>(limit, 130));
    EXPECT_EQ(asked.contains(limit + 1), limit < 130);
    EXPECT_LE(asked.size(), 14);
  }
}

TEST(BurnInVerdicts, WrongResultsFailAndThrottlingWarns) {
  Json burn_in = Json::parse(R"({"steps": 9, "wrong_steps": 0, "devices": [
      {"name": "A", "wrong_products": 0, "throttled": {"power_limit": 1, "heat": 0, "power_supply": null}},
      {"name": "B", "wrong_products": 0, "throttled": {"heat": 0.25}}]})");
  EXPECT_THAT(BurnInVerdict(burn_in).failures, testing::IsEmpty());
  EXPECT_THAT(BurnInVerdict(burn_in).warnings,
              testing::ElementsAre(HasSubstr("1 (B) slowed down from heat for 25%")));
  burn_in["wrong_steps"] = 2;
  burn_in["devices"][0]["wrong_products"] = 1;
  EXPECT_THAT(BurnInVerdict(burn_in).failures,
              testing::ElementsAre(HasSubstr("2 of 9"), HasSubstr("0 (A)")));
}

TEST(SensorTotals, AddUpOverTime) {
  hardware::SensorTotals totals;
  totals.add({.watts = 100, .celsius = 50, .clock_mhz = 1900}, 2);
  totals.add({.watts = 300, .celsius = 80, .clock_mhz = 1200, .by_heat = true}, 1);
  totals.add({}, 1);
  EXPECT_EQ(std::tuple(totals.joules, totals.seconds, totals.seconds_too_hot),
            std::tuple(500, 4, 1));
  EXPECT_EQ(std::tuple(totals.most_watts, totals.most_celsius, totals.least_clock_mhz),
            std::tuple(300, 80, 1200));
}

Facts healthy_server() {
  const GpuFacts gpu{.gpu = {"T4", 75, std::int64_t{16} << 30}};
  return {
      .device = "auto",
      .has_card = true,
      .built_cuda = "13.0",
      .driver_cuda = "13.1",
      .gpus = {gpu, gpu},
      .all_reduce = {{"correct", true}, {"library", "NCCL"}, {"processes", 2}, {"gb_per_s", 9.0}},
      .shared_memory = {"/dev/shm", true, 8e9},
      .folders = {{"/runs", true, 1e11, 1e10}}};
}

// Of the first check that is not ok.
std::string complaint_after(const std::function<void(Facts&)>& change) {
  Facts facts = healthy_server();
  change(facts);
  const Json diagnosis = Diagnosis(facts).json();
  for (const Json& check : diagnosis["checks"]) {
    if (check["status"] == "ok") continue;
    EXPECT_EQ(diagnosis["status"], check["status"]);
    for (const char* place : {"bare_metal", "docker", "kubernetes"})
      EXPECT_NE(check["fix"].value(place, ""), "");
    return check.dump();
  }
  return "";
}

template <class... Parts>
auto Tells(const Parts&... parts) {
  return testing::AllOf(HasSubstr(parts)...);
}

TEST(Doctor, AHealthyServerHasNoComplaint) {
  EXPECT_EQ(complaint_after([](Facts&) {}), "");
  EXPECT_THAT(Diagnosis(healthy_server()).text(),
              Tells("T4, sm_75, 16.0 GiB; fp16, fp32", "is ready"));
}

TEST(Doctor, TellsWhyThereIsNoGpu) {
  const auto without_gpus = [](const std::function<void(Facts&)>& cause) {
    return complaint_after([&](Facts& facts) {
      facts.gpus.clear();
      cause(facts);
    });
  };
  EXPECT_THAT(without_gpus([](Facts& facts) { facts.driver_cuda = "12.2"; }),
              Tells("failed", "12.2", "13.0", "update the driver"));
  EXPECT_THAT(without_gpus([](Facts& facts) { facts.driver_cuda = ""; }),
              Tells("failed", "--gpus all", "device plugin"));
  EXPECT_THAT(without_gpus([](Facts& facts) { facts.built_cuda = ""; }),
              Tells("failed", "built without CUDA"));
  EXPECT_THAT(without_gpus([](Facts& facts) { facts.place = Place::kKubernetes; }),
              Tells("failed", "container", "nvidia.com/gpu"));
  EXPECT_THAT(without_gpus([](Facts& facts) { facts.visible_devices = "7"; }),
              Tells("unset CUDA_VISIBLE_DEVICES"));
}

TEST(Doctor, TellsWhatElseIsWrong) {
  EXPECT_THAT(complaint_after([](Facts& facts) { facts.gpus[1].problem = "no kernels"; }),
              Tells("failed", "no kernels"));
  EXPECT_THAT(complaint_after([](Facts& facts) { facts.gpus[1].memory_errors = 3; }),
              Tells("failed", "3 uncorrected"));
  EXPECT_THAT(complaint_after([](Facts& facts) { facts.gpus[0].other_users = {{42, 1 << 30}}; }),
              Tells("warning", "process 42 is using 1.0 GiB"));
  EXPECT_THAT(complaint_after([](Facts& facts) { facts.all_reduce["correct"] = false; }),
              Tells("failed", "NCCL_P2P_DISABLE"));
  EXPECT_THAT(complaint_after([](Facts& facts) { facts.all_reduce = {{"error", "it hangs"}}; }),
              Tells("failed", "it hangs"));
  EXPECT_THAT(complaint_after([](Facts& facts) { facts.shared_memory.free_bytes = 64e6; }),
              Tells("failed", "--shm-size", "emptyDir"));
  EXPECT_THAT(complaint_after([](Facts& facts) { facts.folders[0].free_bytes = 9e9; }),
              Tells("failed", "checkpoint.keep"));
  EXPECT_THAT(complaint_after([](Facts& facts) { facts.folders[0].is_writable = false; }),
              Tells("failed", "fsGroup"));
}

}  // namespace
}  // namespace trainyard::checkup
