#include "pipeline/report/junit.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/text/regex.h"
#include "pipeline/report/table.h"

namespace trainyard::report {
namespace {

std::string xml_text(const std::string& raw) {
  static const data::Regex forbidden(R"([\x00-\x08\x0B-\x1F\x{FFFE}\x{FFFF}])");  // even escaped
  std::string text;
  for (const char c : forbidden.replace(exact_text(raw), "?")) {
    const bool is_markup = std::string_view("<>&\"\n").find(c) != std::string_view::npos;
    text += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return text;
}

}  // namespace

std::string junit_xml(const std::string& suite, const std::vector<TestCase>& cases) {
  using enum TestCase::Result;
  std::string body;
  for (const TestCase& one : cases) {
    // GitLab shows the element's text, and Jenkins its attribute.
    const std::string inner =
        one.result == kPassed
            ? fmt::format("<system-out>{}</system-out>", xml_text(one.message))
            : fmt::format(R"(<{0} message="{1}">{1}</{0}>)",
                          one.result == kFailed ? "failure" : "skipped", xml_text(one.message));
    body += fmt::format("    <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n",
                        xml_text(one.group), xml_text(one.name), inner);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\">\n"
      "{}  </testsuite>\n</testsuites>\n",
      xml_text(suite), cases.size(), std::ranges::count(cases, kFailed, &TestCase::result),
      std::ranges::count(cases, kSkipped, &TestCase::result), body);
}

}  // namespace trainyard::report
