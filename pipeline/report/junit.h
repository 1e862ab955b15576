#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainyard::report {

struct TestCase {
  enum class Result : std::uint8_t { kPassed, kFailed, kSkipped };

  std::string group;
  std::string name;
  Result result = Result::kPassed;
  std::string message;
};

std::string junit_xml(const std::string& suite, const std::vector<TestCase>& cases);

}  // namespace trainyard::report
