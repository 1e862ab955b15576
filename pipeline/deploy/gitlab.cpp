#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/remote/url.h"
#include "pipeline/deploy/project.h"
#include "pipeline/model_source/loaded_model.h"
#include "pipeline/model_source/pretrained.h"
#include "pipeline/sweep/trials.h"
#include "pipeline/version.h"

namespace trainyard::deploy {
namespace {

constexpr const char* kIsScheduled = R"($CI_PIPELINE_SOURCE == "schedule")";
// A merge request shows its branch's pipeline, and needs none of its own.
constexpr const char* kIsOfCommit =
    R"($CI_PIPELINE_SOURCE != "schedule" && $CI_PIPELINE_SOURCE != "merge_request_event")";

// The runner pipes a script into eval under errexit, where bash turns any failure into 1.
constexpr const char* kKeepExitCode = R"( || exit "$?")";

// How the sweep's jobs are told their share: a variable, and its value for each.
struct Shares {
  std::string flag;
  std::string variable;
  Words values;
};

// Empty where only the runners have the data that the ids depend on.
Words trial_ids(Project& project) {
  if (project.has_remote_data()) return {};
  try {
    const sweep::Trials trials(project.sources);
    Words ids;
    std::ranges::transform(trials.all(), std::back_inserter(ids), &sweep::Trial::id);
    return ids;
  } catch (const std::invalid_argument& error) {
    if (project.reaches_inputs) throw;
    project.warnings.push_back(fmt::format(
        "the sweep's jobs go by number, as the trials' ids are not known here: {}", error.what()));
    return {};
  }
}

Shares share_out(Project& project) {
  constexpr std::size_t kMostInMatrix = 200;
  constexpr std::size_t kMostIdsInName = 8;  // a job's name has at most 128 characters
  const auto jobs = static_cast<std::size_t>(project.sweep_jobs());
  if (jobs > kMostInMatrix)
    project.config.deploy.sweep_jobs.refuse("GitLab's matrix takes at most 200");
  const Words ids = project.config.sweep.is_adaptive() ? Words() : trial_ids(project);
  // A trial that is named runs to its end, so early stopping needs parts.
  if (ids.empty() || ids.size() > jobs * kMostIdsInName || *project.config.sweep.early_stop) {
    Shares parts{"--part", "PART"};
    for (std::size_t job = 1; job <= jobs; ++job)
      parts.values.push_back(fmt::format("{}/{}", job, jobs));
    return parts;
  }
  Shares named{"--trial", "TRIAL", Words(std::min(jobs, ids.size()))};
  for (std::size_t index = 0; index < ids.size(); ++index)
    named.values[index % jobs] += (index < jobs ? "" : ",") + ids[index];
  return named;
}

// Of the checkpoints that a job keeps in the cache; 0 where that would need a download.
double checkpoint_gigabytes(const Config& config) {
  constexpr double kBytesPerParameter = 12;
  if (config.model.pretrained.has_value() && (*config.model.pretrained).is_relative()) return 0;
  try {
    const double trained = parameter_counts(spec_from_config(config))["trainable_parameters"];
    return trained * kBytesPerParameter * static_cast<double>(*config.checkpoint.keep) / 1e9;
  } catch (const std::invalid_argument&) {
    return 0;  // a model that only the runners have
  }
}

void warn_of_hosted_limits(Project& project) {
  constexpr double kMostSeconds = 3 * 3600;
  constexpr double kCacheGigabytes = 5;
  const DeploySettings& settings = project.config.deploy;
  if (settings.tags.has_value()) return;
  const auto warn = [&](const std::string& problem) {
    project.warnings.push_back("GitLab's hosted runners " + problem +
                               ", or name your own runners in deploy.gitlab.tags");
  };
  if ((*settings.time_limit).count() > kMostSeconds)
    warn(
        R"(end a job after 3 hours, before it has saved its checkpoint; set deploy.time_limit = "3h")");
  if (project.gpus() > 1) warn("have one GPU, a T4; set deploy.gpus = 1");
  if (const double size = checkpoint_gigabytes(project.config);
      size > kCacheGigabytes && !project.has_mirror())
    warn(
        fmt::format("cache at most 5 GB, so a retry would lose these {:.1f} GB of checkpoints; "
                    "set run.mirror, lower checkpoint.keep",
                    size));
}

class Pipeline {
 public:
  explicit Pipeline(Project& project) : project_(project), settings_(project.config.deploy) {}

  Tree build() {
    // With GitLab's own three, since the list replaces them in a file that includes this one.
    document_["stages"] = {"build", "test", "prepare", "train", "evaluate", "nightly", "deploy"};
    const Config& config = project_.config;
    const bool run_is_read = project_.has_single_run() && project_.nightly_reads(config.run_dir());
    const bool sweep_is_read = project_.has_sweep() && project_.nightly_reads(config.sweep_dir());
    if (config.data.train.has_value() && !project_.has_mirror())
      add_prepare(run_is_read || sweep_is_read);
    if (project_.has_single_run()) add_run(run_is_read);
    if (project_.has_sweep()) add_sweep(sweep_is_read);
    Words makers;
    if (run_is_read) makers.emplace_back("train");
    if (sweep_is_read) makers.emplace_back("sweep");
    if (project_.has_nightly()) add_nightly(project_.has_mirror() ? Words() : makers);
    return document_;
  }

 private:
  enum class Work : std::uint8_t { kLight, kHeavy };

  // Null values hold their keys' places.
  [[nodiscard]] Tree job(const char* stage, Work work, bool on_schedule,
                         const Words& needed) const {
    Tree tags = settings_.tags.has_value() ? Tree(settings_.tags.value) : Tree();
    if (tags.is_null() && work == Work::kHeavy && project_.gpus() > 0)
      tags = {"saas-linux-medium-amd64-gpu-standard"};
    Tree rules = Tree::array({{{"if", kIsOfCommit}}});
    if (on_schedule) rules.push_back({{"if", kIsScheduled}, {"interruptible", false}});
    Tree variables;
    for (const auto& [name, value] : project_.environment())
      variables[name] = {{"value", value}, {"expand", false}};
    return {{"stage", stage},
            {"image",
             settings_.image.value_or(fmt::format("$CI_REGISTRY_IMAGE/trainyard:{}", kVersion))},
            {"tags", tags.empty() ? Tree() : tags},
            {"rules", rules},
            {"dependencies", needed},
            {"variables", variables},
            {"interruptible", true},
            {"timeout", fmt::format("{} minutes", std::ceil((*settings_.time_limit).count() / 60))},
            {"retry", {{"max", 2}, {"when", {"runner_system_failure"}}, {"exit_codes", {75}}}},
            {"parallel", nullptr},
            {"cache", nullptr}};
  }

  // A time-out's SIGTERM may never arrive, so the job stops by itself before it.
  [[nodiscard]] std::string timed(const std::string& verb) const {
    const double limit = std::max(
        1.0, (*settings_.time_limit).count() - static_cast<double>(project_.margin_seconds()));
    Words words = project_.command(verb);
    if (project_.saves_checkpoints() &&
        project_.config.run.time_limit.value_or(Seconds(INFINITY)).count() > limit)
      words.push_back(fmt::format("--set=run.time_limit={:.0f}s", limit));
    return shell_line(words) + mirror_flags(verb);
  }

  // As with the cache, each commit has its own runs, and each branch its own history.
  [[nodiscard]] std::string mirror_flags(const std::string& verb) const {
    const auto flag = [](const Text& setting, const std::string& url, const char* variable) {
      const char* joint = remote::S3Url(url).key.empty() ? "/" : "-";
      return fmt::format(R"( {}"${}")", shell_word("--set=" + setting.key + "=" + url + joint),
                         variable);
    };
    const Config& config = project_.config;
    std::string flags;
    if (project_.has_mirror())
      flags += flag(config.run.mirror, config.run_mirror(), "CI_COMMIT_SHA");
    if (verb == "nightly" && !config.nightly_mirror().empty())
      flags += flag(config.nightly.mirror, config.nightly_mirror(), "CI_COMMIT_REF_SLUG");
    return flags;
  }

  [[nodiscard]] Tree cache(const std::string& key, const std::string& folder) const {
    if (project_.has_mirror()) return nullptr;
    return {{"key", project_.name() + "-" + key}, {"paths", {folder}}, {"when", "always"}};
  }

  [[nodiscard]] Words after_prepare() const {
    return document_.contains("prepare") ? Words{"prepare"} : Words();
  }

  void add_reports(Tree& job, const std::string& folder, const Words& kept) const {
    const std::string junit = folder + "/junit.xml";
    const std::string metrics = folder + "/gitlab-metrics.txt";
    job["script"].push_back(
        shell_line({project_.program(), "report", folder, "--format", "junit", "--out", junit}));
    job["script"].push_back(shell_line(
        {project_.program(), "report", folder, "--format", "metrics", "--out", metrics}));
    Words paths;
    for (const std::string& file : kept) paths.push_back(fmt::format("{}/{}", folder, file));
    job["artifacts"] = {{"when", "always"},
                        {"paths", paths},
                        {"reports", {{"junit", junit}, {"metrics", metrics}}}};
  }

  void add_prepare(bool on_schedule) {
    Tree prepare = job("prepare", Work::kLight, on_schedule, {});
    prepare["script"] = {shell_line(project_.command("prepare")) + kKeepExitCode};
    prepare["artifacts"] = {{"paths", {project_.cache_dir}}, {"expire_in", "1 week"}};
    if (project_.has_remote_data())
      prepare["artifacts"]["exclude"] = {project_.cache_dir + "/downloads/**/*"};
    document_["prepare"] = prepare;
  }

  void add_run(bool on_schedule) {
    const std::string& folder = project_.run_dir;
    Tree train = job("train", Work::kHeavy, on_schedule, after_prepare());
    train["cache"] = cache("$CI_COMMIT_SHA", folder);
    train["script"] = {timed("train") + kKeepExitCode};
    train["artifacts"] = {
        {"when", "always"}, {"paths", {folder}}, {"exclude", {folder + "/checkpoints/**/*"}}};
    if (project_.has_mirror())
      train["artifacts"] = {{"when", "always"}, {"paths", {folder + "/train.log"}}};
    document_["train"] = train;

    Tree evaluate = job("evaluate", Work::kHeavy, /*on_schedule=*/false,
                        project_.has_mirror() ? Words() : Words{"prepare", "train"});
    evaluate["script"] = {shell_line(project_.command("evaluate")) + mirror_flags("evaluate") +
                          kKeepExitCode};
    add_reports(evaluate, folder, {"report.html", "summary.json", "items"});
    document_["evaluate"] = evaluate;
  }

  void add_sweep(bool on_schedule) {
    const std::string& folder = project_.sweep_dir;
    const Shares shares = share_out(project_);
    Tree sweep = job("train", Work::kHeavy, on_schedule, after_prepare());
    sweep["parallel"]["matrix"] = Tree::array({{{shares.variable, shares.values}}});
    sweep["cache"] = cache("$CI_COMMIT_SHA-$CI_NODE_INDEX", folder);
    sweep["script"] = {fmt::format("{} {} \"${}\"{}", timed("sweep"), shares.flag, shares.variable,
                                   kKeepExitCode)};
    Words excluded{folder + "/trials/*/checkpoints/**/*", folder + "/trials/*/best/**/*"};
    if (!on_schedule || project_.has_mirror()) excluded.push_back(folder + "/trials/*/model/**/*");
    sweep["artifacts"] = {{"name", "sweep-$CI_NODE_INDEX"},
                          {"when", "always"},
                          {"paths", {folder}},
                          {"exclude", excluded}};
    document_["sweep"] = sweep;

    Tree report = job("evaluate", Work::kLight, /*on_schedule=*/false, {"sweep"});
    report["rules"][0]["when"] = "always";  // a failed trial belongs in it
    report["script"] = {shell_line({project_.program(), "report", folder})};
    add_reports(report, folder, {"report.html", "results.csv", "best.toml"});
    document_["report"] = report;
  }

  // A cache can vanish, so the mirror or else the package registry has the history. If that cannot
  // be asked, the job fails rather than start a new one.
  [[nodiscard]] Words nightly_script(const std::string& flags) const {
    if (!project_.config.nightly_mirror().empty())
      return {timed("nightly") + flags + kKeepExitCode};
    const std::string curl =
        R"(curl --silent --show-error --retry 3 --header "JOB-TOKEN: $CI_JOB_TOKEN")";
    return {
        "folder=" + shell_word(project_.nightly_dir),
        // A night that ends early must not hand in the cache's reports as its own.
        R"(for file in report.html junit.xml metrics.txt summary.md; do rm -f "$folder/$file"; done)",
        fmt::format(
            R"(url="$CI_API_V4_URL/projects/$CI_PROJECT_ID/packages/generic/{}-nightly/$CI_COMMIT_REF_SLUG/history.tar.gz")",
            project_.name()),
        R"(archive=$(mktemp) stored=$(mktemp -d))",
        fmt::format(
            R"(answer=$({} --location --output "$archive" --write-out "%{{http_code}}" "$url"))",
            curl),
        R"(case $answer in 200) tar -xzf "$archive" -C "$stored" ;; 404) ;; *) echo "the package registry answered $answer" >&2; exit 1 ;; esac)",
        R"(nights() { if [ -f "$1/history.jsonl" ]; then wc -l < "$1/history.jsonl"; else echo 0; fi; })",
        R"sh(mkdir -p "$folder"; if [ "$(nights "$stored")" -ge "$(nights "$folder")" ]; then cp -R "$stored/." "$folder"; fi)sh",
        fmt::format("code=0; {}{} || code=$?", timed("nightly"), flags),
        R"(tar -czf "$archive" -C "$folder" --exclude=./runs --exclude=./report.html --exclude=./junit.xml --exclude=./metrics.txt --exclude=./summary.md .)",
        curl + R"( --fail --output /dev/null --upload-file "$archive" "$url")", R"(exit "$code")"};
  }

  void add_nightly(const Words& makers) {
    const std::string& folder = project_.nightly_dir;
    Tree nightly = job("nightly", Work::kHeavy, /*on_schedule=*/true, makers);
    nightly["rules"] =
        Tree::array({{{"if", kIsScheduled}, {"when", "always"}}});  // also without its model
    nightly["interruptible"] = false;
    if (project_.config.nightly_mirror().empty())
      nightly["cache"] = cache("nightly-$CI_COMMIT_REF_SLUG", folder);
    nightly["resource_group"] = project_.name() + "-nightly";
    nightly["script"] = nightly_script("");
    nightly["artifacts"] = {
        {"when", "always"},
        {"paths", {folder + "/report.html", folder + "/summary.md", folder + "/history.jsonl"}},
        {"reports", {{"junit", folder + "/junit.xml"}, {"metrics", folder + "/metrics.txt"}}}};
    document_["nightly"] = nightly;

    nightly["rules"] =
        Tree::array({{{"if", kIsScheduled}, {"when", "manual"}, {"allow_failure", true}}});
    nightly["script"] = nightly_script(" --accept");
    if (const Path& baseline = project_.config.nightly.baseline; baseline.has_value())
      nightly["artifacts"]["paths"].push_back(shown(*baseline));
    document_["accept"] = nightly;
  }

  Project& project_;
  const DeploySettings& settings_;
  Tree document_;
};

}  // namespace

Files gitlab_files(Project& project) {
  if (*project.config.deploy.hosts > 1)
    project.warnings.emplace_back(
        "deploy.hosts has no effect here: a job of GitLab's has one host");
  warn_of_hosted_limits(project);
  std::string text = kMark;
  if (project.has_nightly()) {
    const NightlySettings& nightly = project.config.nightly;
    text +=
        fmt::format("# The nightly needs a pipeline schedule: {} {}\n",
                    (*nightly.schedule).as_cron(), nightly.time_zone.value_or("in your time zone"));
  }
  const Tree document = Pipeline(project).build();
  for (const auto& [name, value] : document.items()) text += "\n" + yaml_of({{name, value}});
  return {{".gitlab-ci.yml", text}};
}

}  // namespace trainyard::deploy
