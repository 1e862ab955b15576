#include "pipeline/run/console.h"

#include <gtest/gtest.h>

#include <stdexcept>
#include <thread>

namespace trainyard {
namespace {

TEST(Logging, TellsTheFirstLineOfAnErrorThatAbortsTheProgram) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fail_uncaught = [] {
    start_logging();
    std::thread([] { throw std::runtime_error("launch failure\nframe #0"); }).join();
  };
  EXPECT_DEATH(fail_uncaught(), "error: launch failure\nterminate");
}

}  // namespace
}  // namespace trainyard
