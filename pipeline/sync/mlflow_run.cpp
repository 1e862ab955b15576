#include "pipeline/sync/mlflow_run.h"

#include <chrono>
#include <fstream>

#include "data/storage/content_hash.h"
#include "pipeline/config/sources.h"
#include "pipeline/config/toml_text.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/run/sweep_folder.h"
#include "pipeline/version.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

// The summary's scores differ from the last step's, which are of a part and in the training's type.
constexpr std::string_view kFinal = "final/";
constexpr std::size_t kMostMetrics = 1000;

std::int64_t milliseconds_now() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

std::string status_in_mlflow(Status status) {
  if (status == Status::kRunning) return "RUNNING";
  if (status == Status::kFinished) return "FINISHED";
  return status == Status::kFailed || status == Status::kDiverged ? "FAILED" : "KILLED";
}

void set_status(const MlflowClient& client, const Json& run_id, Status status) {
  Json fields{{"run_id", run_id}, {"status", status_in_mlflow(status)}};
  if (status != Status::kRunning) fields["end_time"] = milliseconds_now();
  client.post("runs/update", fields);
}

// By its name, on which its parts on other machines agree.
Json run_of_sweep(MlflowClient& client, const fs::path& sweep) {
  const std::string name = sweep.filename();
  return client.find_or_create_run(data::hash_text("sweep " + name),
                                   {{"run_name", name}, {"start_time", milliseconds_now()}});
}

// Protocol Buffers' JSON may have a number of 64 bits as a string.
std::int64_t whole_in(const Json& number) {
  return number.is_string() ? std::stoll(number.get<std::string>()) : number.get<std::int64_t>();
}

}  // namespace

void MlflowRun::connect() {
  const Manifest manifest = RunFolder(folder_).read_manifest().value();
  Json fields{{"run_name", folder_.filename()},
              {"start_time", manifest.created > 0 ? manifest.created * 1000 : milliseconds_now()},
              {"tags",
               {mlflow_pair("mlflow.source.name", fmt::format("trainyard {}", kVersion)),
                mlflow_pair("trainyard.dir", folder_)}}};
  if (manifest.first_start.contains("commit"))
    fields["tags"].push_back(
        mlflow_pair("mlflow.source.git.commit", manifest.first_start["commit"]));
  if (const fs::path sweep = folder_.parent_path().parent_path(); SweepFolder(sweep).holds_sweep())
    fields["tags"].push_back(
        mlflow_pair("mlflow.parentRunId", run_of_sweep(client_, sweep)["info"]["run_id"]));
  Json run = client_.find_or_create_run(manifest.id, fields);
  run_id_ = run.at("info").at("run_id");
  status_ = run["info"]["status"];
  start_milliseconds_ = whole_in(run["info"]["start_time"]);
  last_step_ = bytes_read_ = 0;
  for (Json& metric : run["data"]["metrics"]) {
    const std::string key = metric.at("key");
    latest_[key] = metric["value"];
    if (!key.starts_with(kFinal))
      last_step_ = std::max(last_step_, whole_in(metric.value("step", Json(0))));
  }
  send_settings(run["data"]["params"]);
}

void MlflowRun::log_batch(const char* kind, const Json& items) const {
  if (!items.empty()) client_.post("runs/log-batch", {{"run_id", run_id_}, {kind, items}});
}

// A param cannot change, so one such as run.threads keeps its first value.
void MlflowRun::send_settings(const Json& known) {
  constexpr std::size_t kMostParams = 100;
  constexpr std::size_t kLongest = 500;  // that older servers take
  const std::vector<Source> sources = read_config_file(RunFolder(folder_).config_file());
  Json params = Json::array();
  for (const Assignment& setting : sources.back().assignments) {
    if (std::ranges::any_of(known, [&](const Json& param) { return param["key"] == setting.key; }))
      continue;
    const std::string text =
        setting.value.is_string() ? setting.value.get<std::string>() : toml_value(setting.value);
    params.push_back(mlflow_pair(setting.key, text.substr(0, kLongest)));
    if (params.size() == kMostParams) log_batch("params", std::exchange(params, Json::array()));
  }
  log_batch("params", params);
}

// MLflow cannot delete a point, so the steps that a resumed run repeats keep their first values.
// Times follow from the line, so that a batch which arrives twice is stored once.
void MlflowRun::send_lines() {
  std::ifstream file(folder_ / "metrics.jsonl");
  file.seekg(bytes_read_);
  Json batch = Json::array();
  for (std::string text; std::getline(file, text) && !file.eof(); bytes_read_ = file.tellg()) {
    Json line = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!line.is_object() || !line["step"].is_number_integer() || line["step"] <= last_step_)
      continue;
    if (batch.size() + line.size() > kMostMetrics)
      log_batch("metrics", std::exchange(batch, Json::array()));
    last_step_ = line["step"];
    const std::int64_t time =
        start_milliseconds_ + std::llround(1000 * line.value("train.seconds", 0.0));
    for (const auto& [key, value] : line.items()) {
      if (key != "step" && value.is_number())
        batch.push_back(
            {{"key", key}, {"value", value}, {"step", last_step_}, {"timestamp", time}});
    }
  }
  log_batch("metrics", batch);
}

void MlflowRun::send_summary(const Summary& summary) {
  Json batch = Json::array();
  for (const auto& [name, value] : summary.metrics.items()) {
    const std::string key = std::string(kFinal) + name;
    if (summary.status != Status::kFinished || !value.is_number() || latest_[key] == value)
      continue;
    batch.push_back({{"key", key},
                     {"value", value},
                     {"step", summary.step},
                     {"timestamp", milliseconds_now()}});
    if (batch.size() == kMostMetrics) log_batch("metrics", std::exchange(batch, Json::array()));
  }
  log_batch("metrics", batch);
  log_batch("tags", {mlflow_pair("trainyard.status", name_of(summary.status)),
                     mlflow_pair("trainyard.reason", summary.reason)});
  if (status_ != status_in_mlflow(summary.status)) set_status(client_, run_id_, summary.status);
  status_ = status_in_mlflow(summary.status);
}

void MlflowRun::send_progress() {
  try {
    if (run_id_.empty()) {
      connect();
      if (const auto summary = Summary::read(folder_);
          summary && summary->status == Status::kRunning)
        send_summary(*summary);
    }
    send_lines();
  } catch (...) {
    run_id_.clear();
    throw;
  }
}

void MlflowRun::send_all() {
  send_progress();
  if (const std::optional<Summary> summary = Summary::read(folder_)) send_summary(*summary);
}

void send_sweep_status(MlflowClient& client, const fs::path& sweep, Status status) {
  Json run = run_of_sweep(client, sweep);
  if (run["info"]["status"] != status_in_mlflow(status))
    set_status(client, run["info"]["run_id"], status);
}

}  // namespace trainyard
