#pragma once

#include <optional>
#include <string>

#include "data/remote/http.h"
#include "pipeline/config/setting.h"

// MLflow's REST API, at the server that its usual variables name.
namespace trainyard {

class MlflowClient {
 public:
  // Refuses the setting if the variables name no server. It sends nothing yet.
  MlflowClient(const AnySetting& setting, remote::Watch& watch);

  // The run whose tag trainyard.id is `id`, as MLflow describes it. If there is none, it is created
  // with these fields of runs/create.
  Json find_or_create_run(const std::string& id, Json fields);
  Json post(const std::string& path, const Json& fields) const;

 private:
  [[nodiscard]] remote::Response send(const std::string& path, const std::string& body) const;
  [[nodiscard]] const std::string& experiment();
  [[nodiscard]] Json find_run(const std::string& id);

  std::string url_;  // it may hold a password, so no message has it
  remote::Credentials credentials_;
  remote::Watch& watch_;
  std::string experiment_;
};

// {"key": ..., "value": ...}, as tags and params are.
Json mlflow_pair(const std::string& key, const std::string& value);

}  // namespace trainyard
