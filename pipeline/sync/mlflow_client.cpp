#include "pipeline/sync/mlflow_client.h"

#include <fmt/format.h>

#include "data/remote/environment.h"
#include "pipeline/run/console.h"

namespace trainyard {
namespace {

using remote::environment;

constexpr const char* kIdTag = "trainyard.id";

Json fields_of(const remote::Response& response) {
  Json fields = Json::parse(response.body, nullptr, /*allow_exceptions=*/false);
  if (response.is_ok() && fields.is_object()) return fields;
  if (response.status == 401 || response.status == 403) {
    throw remote::Refusal(
        fmt::format("the server answers with status {}; check MLFLOW_TRACKING_TOKEN, or "
                    "MLFLOW_TRACKING_USERNAME and _PASSWORD",
                    response.status));
  }
  throw remote::Refusal(
      fields.is_object() && fields["message"].is_string()
          ? fmt::format("the server says: {:.300}", without_controls(fields["message"]))
          : fmt::format("the answer, with status {}, is not MLflow's; check MLFLOW_TRACKING_URI",
                        response.status));
}

}  // namespace

Json mlflow_pair(const std::string& key, const std::string& value) {
  return {{"key", key}, {"value", value}};
}

MlflowClient::MlflowClient(const AnySetting& setting, remote::Watch& watch)
    : url_(environment("MLFLOW_TRACKING_URI")),
      credentials_{.user = environment("MLFLOW_TRACKING_USERNAME"),
                   .password = environment("MLFLOW_TRACKING_PASSWORD")},
      watch_(watch),
      experiment_(environment("MLFLOW_EXPERIMENT_ID")) {
  if (!url_.starts_with("http://") && !url_.starts_with("https://"))
    setting.refuse(
        "needs a server; set MLFLOW_TRACKING_URI to its URL, such as http://localhost:5000 for "
        "`mlflow server`");
  while (url_.ends_with('/')) url_.pop_back();
  if (credentials_.user.empty()) credentials_.token = environment("MLFLOW_TRACKING_TOKEN");
}

remote::Response MlflowClient::send(const std::string& path, const std::string& body) const {
  return remote::send({.method = body.empty() ? "GET" : "POST",
                       .url = url_ + "/api/2.0/mlflow/" + path,
                       .headers = {"Content-Type: application/json"},
                       .body = body,
                       .credentials = credentials_,
                       .most_seconds = 60,
                       .watch = &watch_});
}

Json MlflowClient::post(const std::string& path, const Json& fields) const {
  return fields_of(send(path, fields.dump(-1, ' ', false, Json::error_handler_t::replace)));
}

const std::string& MlflowClient::experiment() {
  const std::string name = environment("MLFLOW_EXPERIMENT_NAME");
  if (experiment_.empty() && name.empty()) experiment_ = "0";  // the one called Default
  if (!experiment_.empty()) return experiment_;
  const auto ask = [&] {
    return send("experiments/get-by-name?experiment_name=" + remote::url_escaped(name), "");
  };
  remote::Response found = ask();
  if (found.status == 404) {
    // It fails if another trial has been quicker.
    static_cast<void>(
        send("experiments/create",
             Json{{"name", name}}.dump(-1, ' ', false, Json::error_handler_t::replace)));
    found = ask();
  }
  return experiment_ = fields_of(found).at("experiment").at("experiment_id");
}

// The oldest, or null.
Json MlflowClient::find_run(const std::string& id) {
  Json found = post("runs/search", {{"experiment_ids", {experiment()}},
                                    {"filter", fmt::format("tags.`{}` = '{}'", kIdTag, id)},
                                    {"order_by", {"attributes.start_time ASC"}},
                                    {"max_results", 1}});
  return found["runs"][0];
}

Json MlflowClient::find_or_create_run(const std::string& id, Json fields) {
  if (Json found = find_run(id); !found.is_null()) return found;
  fields["experiment_id"] = experiment();
  fields["tags"].push_back(mlflow_pair(kIdTag, id));
  Json created = post("runs/create", fields).at("run");
  // Trials that start together each create their sweep's run, and agree on one afterwards.
  Json first = find_run(id);
  if (first.is_null() || first["info"]["run_id"] == created["info"]["run_id"]) return created;
  post("runs/delete", {{"run_id", created["info"]["run_id"]}});
  return first;
}

}  // namespace trainyard
