#include "pipeline/report/html.h"

#include "data/text/regex.h"
#include "pipeline/report/page_template.h"

namespace trainyard::report {

std::string html_page(Page page, const Json& data) {
  constexpr std::string_view kPlace = "PAGE_DATA";
  std::string text = page == Page::kRuns ? kRunsPage : kNightlyPage;
  // Without a "<", nothing in it can end the script element.
  return text.replace(
      text.find(kPlace), kPlace.size(),
      data::replace_all(data.dump(-1, ' ', false, Json::error_handler_t::replace), "<", "\\u003c"));
}

}  // namespace trainyard::report
