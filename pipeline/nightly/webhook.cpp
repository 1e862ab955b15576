#include "pipeline/nightly/webhook.h"

#include <spdlog/spdlog.h>

#include "data/remote/transfer.h"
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

  const std::string text = body.dump(-1, ' ', false, Json::error_handler_t::replace);
  const remote::Request request{.method = "POST",
                                .url = url,
                                .headers = {"Content-Type: application/json"},
                                .body = text,
                                .most_seconds = 30};
  std::string problem;
  try {
    const remote::Response response = send_with_retries(request, kTries);
    if (response.is_ok()) return true;
    problem = fmt::format("the server answers with status {}", response.status);
  } catch (const remote::NetworkFailure& failure) {
    problem = failure.what();
  }
  spdlog::warn("the webhook has not taken the message ({}); check its URL", problem);
  return false;
}

}  // namespace trainyard::nightly
