#include "pipeline/nightly/webhook.h"

#include <spdlog/spdlog.h>

#include <thread>

#include "data/hub/http.h"
#include "data/text/regex.h"
#include "pipeline/distributed/membership.h"

namespace trainyard::nightly {

bool call_webhook(const NightlySettings& settings, Json body) {
  constexpr int kTries = 3;
  std::string url = distributed::environment_variable("TRAINYARD_WEBHOOK").value_or("");
  if (url.empty()) url = settings.webhook.value_or("");
  if (url.empty()) return false;
  // Chat services read <...> as a link, or as a mention of everyone.
  body["text"] = data::replace_all(data::replace_all(body["text"].get<std::string>(), "&", "&amp;"),
                                   "<", "&lt;");

  std::string problem;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    std::this_thread::sleep_for(std::chrono::seconds(attempt));
    try {
      const int status =
          hub::send({.url = url, .json = body.dump(-1, ' ', false, Json::error_handler_t::replace)})
              .status;
      if (status / 100 == 2) return true;
      problem = fmt::format("it answered with {}", status);
      if (status < 500 && status != 429) break;
    } catch (const hub::NetworkFailure& failure) {
      problem = failure.what();
    }
  }
  spdlog::warn("the webhook has not taken the message ({}); check its URL", problem);
  return false;
}

}  // namespace trainyard::nightly
