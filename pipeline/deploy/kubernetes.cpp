#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/storage/files.h"
#include "data/text/regex.h"
#include "pipeline/deploy/project.h"
#include "pipeline/version.h"

namespace trainyard::deploy {
namespace {

constexpr const char* kWorkspace = "/workspace";
constexpr int kStorePort = 29500;

Tree if_given(const Text& setting) { return setting.has_value() ? Tree(*setting) : Tree(); }

std::string quantity(const MemoryAmount& amount) {
  const auto mebibytes = std::llround(std::ceil(amount.bytes / (1U << 20U)));
  return mebibytes % 1024 == 0 ? fmt::format("{}Gi", mebibytes / 1024)
                               : fmt::format("{}Mi", mebibytes);
}

Tree variable(const std::string& name, const std::string& value) {
  return {{"name", name}, {"value", kubernetes_text(value)}};
}

Tree on_exit(const char* action, const std::vector<int>& codes) {
  return {{"action", action},
          {"onExitCodes", {{"containerName", "trainyard"}, {"operator", "In"}, {"values", codes}}}};
}

// Preemption and an orderly stop cost no retry, and what a retry would meet again gets none.
Tree failure_policy() {
  return {
      {"rules",
       {{{"action", "Ignore"},
         {"onPodConditions", Tree::array({{{"type", "DisruptionTarget"}, {"status", "True"}}})}},
        on_exit("Ignore", {75}),
        on_exit("FailJob", {2, 3})}}};
}

// By their paths in the project.
using ProjectFiles = std::map<std::string, std::string>;

// With a mirror, pods need no volume if a ConfigMap can bring them the project. Several hosts still
// share their data cache.
std::optional<ProjectFiles> files_in_place_of_volume(Project& project) {
  constexpr std::uintmax_t kMostBytes = 200'000;  // `kubectl apply` keeps a copy in an annotation
  constexpr std::size_t kMostFiles = 50;
  const DeploySettings& settings = project.config.deploy;
  if (!project.has_mirror() || settings.volume_claim.has_value() || *settings.hosts > 1)
    return std::nullopt;
  ProjectFiles files;
  std::uintmax_t bytes = 0;
  bool fits = project.reaches_inputs && project.inputs.size() <= kMostFiles;
  for (const std::filesystem::path& file : project.inputs) {
    fits = fits && (bytes += std::filesystem::file_size(file)) <= kMostBytes &&
           data::Regex(R"([^\x00]*)").matches(files[shown(file)] = data::read_file(file));
  }
  if (fits) return files;
  project.warnings.emplace_back(
      "the jobs still need a volume, as a ConfigMap cannot hold all of the local files that they "
      "read; put the data and models in a bucket or on the hub");
  return std::nullopt;
}

class Manifests {
 public:
  Manifests(const Project& project, std::optional<ProjectFiles> files)
      : project_(project), settings_(project.config.deploy), files_(std::move(files)) {}

  [[nodiscard]] Tree config_map() const {
    Tree map = object("v1", "ConfigMap", project_.name(), nullptr);
    int number = 0;
    for (const auto& [path, text] : files_.value())
      map["data"][fmt::format("file-{}", ++number)] = text;
    return map;
  }

  [[nodiscard]] Tree claim() const {
    const bool is_shared = project_.has_sweep() || project_.has_nightly() || *settings_.hosts > 1;
    return object("v1", "PersistentVolumeClaim", project_.name(),
                  {{"accessModes", {is_shared ? "ReadWriteMany" : "ReadWriteOnce"}},
                   {"storageClassName", if_given(settings_.storage_class)},
                   {"resources", {{"requests", {{"storage", quantity(*settings_.volume_size)}}}}}});
  }

  // Something for `kubectl cp` to copy into.
  [[nodiscard]] Tree upload() const {
    Tree spec = pod({"sleep", "infinity"}, 1);
    spec["containers"][0]["resources"] = nullptr;
    spec["terminationGracePeriodSeconds"] = 1;
    return object("v1", "Pod", project_.name() + "-upload", spec);
  }

  [[nodiscard]] std::vector<Tree> train() const {
    const std::string name = project_.name() + "-train";
    const std::int64_t hosts = *settings_.hosts;
    Tree spec = job(pod(project_.command("run"), project_.processes_per_host()));
    spec["backoffLimit"] = hosts * *project_.config.run.restarts;  // one fault fails all pods
    if (hosts == 1) return {object("batch/v1", "Job", name, spec)};

    spec.update({{"completionMode", "Indexed"}, {"completions", hosts}, {"parallelism", hosts}});
    Tree& pods = spec["template"]["spec"];
    pods["subdomain"] = name;
    Tree& env = pods["containers"][0]["env"];
    env.push_back(variable("TRAINYARD_HOSTS", std::to_string(hosts)));
    env.push_back({{"name", "TRAINYARD_HOST_INDEX"},
                   {"valueFrom",
                    {{"fieldRef",
                      {{"fieldPath",
                        "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}}}}});
    env.push_back(variable("MASTER_ADDR", fmt::format("{0}-0.{0}", name)));
    env.push_back(variable("MASTER_PORT", std::to_string(kStorePort)));
    const Tree service{{"clusterIP", "None"},
                       {"publishNotReadyAddresses", true},
                       {"selector", {{"job-name", name}}},
                       {"ports", Tree::array({{{"name", "store"}, {"port", kStorePort}}})}};
    return {object("v1", "Service", name, service), object("batch/v1", "Job", name, spec)};
  }

  [[nodiscard]] Tree sweep() const {
    const std::int64_t jobs = project_.sweep_jobs();
    // Indexes start at 0 and parts at 1. The shell gets the user's words as arguments, not as code.
    Words words{"sh", "-c",
                fmt::format(R"(exec "$@" --part "$((JOB_COMPLETION_INDEX + 1))/{}")", jobs), "sh"};
    std::ranges::copy(project_.command("sweep"), std::back_inserter(words));
    Tree spec = job(pod(words, std::max<std::int64_t>(1, project_.gpus())));
    spec.update({{"completionMode", "Indexed"},
                 {"completions", jobs},
                 {"parallelism", std::min(jobs, *settings_.parallel)},
                 {"backoffLimitPerIndex", *project_.config.sweep.retries}});
    return object("batch/v1", "Job", project_.name() + "-sweep", spec);
  }

  [[nodiscard]] Tree nightly() const {
    constexpr int kSixHours = 6 * 3600;
    const NightlySettings& nightly = project_.config.nightly;
    return object("batch/v1", "CronJob", project_.name() + "-nightly",
                  {{"schedule", (*nightly.schedule).as_cron()},
                   {"timeZone", if_given(nightly.time_zone)},
                   {"concurrencyPolicy", "Forbid"},
                   {"startingDeadlineSeconds", kSixHours},
                   {"failedJobsHistoryLimit", 7},
                   {"jobTemplate", {{"spec", night(project_.command("nightly"))}}}});
  }

  [[nodiscard]] Tree accept() const {
    Words words = project_.command("nightly");
    words.emplace_back("--accept");
    return object("batch/v1", "Job", project_.name() + "-accept", night(words));
  }

 private:
  [[nodiscard]] Tree night(const Words& words) const {
    Tree spec = job(pod(words, std::max<std::int64_t>(1, project_.gpus())));
    spec["backoffLimit"] = 2;
    return spec;
  }

  [[nodiscard]] Tree labels() const {
    return {{"app.kubernetes.io/name", "trainyard"},
            {"app.kubernetes.io/instance", project_.name()}};
  }

  [[nodiscard]] Tree object(const char* version, const char* kind, const std::string& name,
                            const Tree& spec) const {
    return {{"apiVersion", version},
            {"kind", kind},
            {"metadata",
             {{"name", name}, {"namespace", if_given(settings_.space)}, {"labels", labels()}}},
            {"spec", spec}};
  }

  [[nodiscard]] Tree job(const Tree& pod) const {
    return {{"completionMode", nullptr},
            {"completions", nullptr},
            {"parallelism", nullptr},
            {"backoffLimit", nullptr},
            {"backoffLimitPerIndex", nullptr},
            {"podFailurePolicy", failure_policy()},
            {"template", {{"metadata", {{"labels", labels()}}}, {"spec", pod}}}};
  }

  [[nodiscard]] Tree container(Words words, std::int64_t processes) const {
    std::ranges::transform(words, words.begin(), kubernetes_text);
    std::map<std::string, std::string> variables = project_.environment();
    variables.try_emplace("HF_HOME", fmt::format("{}/.cache/huggingface", kWorkspace));
    Tree env = Tree::array();
    for (const auto& [name, value] : variables) env.push_back(variable(name, value));
    Tree limits{{"cpu", std::to_string(processes * project_.cpus_per_process())}};
    if (settings_.memory.has_value()) limits["memory"] = quantity(*settings_.memory);
    if (project_.gpus() > 0) limits["nvidia.com/gpu"] = project_.gpus();
    return {{"name", "trainyard"},
            {"image", settings_.image.value_or(fmt::format("trainyard:{}", kVersion))},
            {"workingDir", kWorkspace},
            {"command", {words.front()}},
            {"args", Words(words.begin() + 1, words.end())},
            {"env", env},
            {"envFrom", settings_.secret.has_value()
                            ? Tree::array({{{"secretRef", {{"name", *settings_.secret}}}}})
                            : Tree()},
            {"resources", {{"limits", limits}}},
            {"securityContext",
             {{"allowPrivilegeEscalation", false}, {"capabilities", {{"drop", {"ALL"}}}}}},
            {"volumeMounts", mounts()}};
  }

  [[nodiscard]] Tree mounts() const {
    Tree all{{{"name", "workspace"}, {"mountPath", kWorkspace}},
             {{"name", "shared-memory"}, {"mountPath", "/dev/shm"}}};
    int number = 0;
    for (const auto& [path, text] : files_.value_or(ProjectFiles())) {
      all.push_back({{"name", "project"},
                     {"mountPath", fmt::format("{}/{}", kWorkspace, path)},
                     {"subPath", fmt::format("file-{}", ++number)}});
    }
    return all;
  }

  [[nodiscard]] Tree volumes() const {
    const std::string claim = settings_.volume_claim.value_or(project_.name());
    Tree all{
        {{"name", "workspace"}, {"persistentVolumeClaim", {{"claimName", claim}}}},
        {{"name", "shared-memory"},
         {"emptyDir", {{"medium", "Memory"}, {"sizeLimit", quantity(*settings_.shared_memory)}}}}};
    if (!files_) return all;
    all[0] = {{"name", "workspace"},
              {"emptyDir", {{"sizeLimit", quantity(*settings_.volume_size)}}}};
    all.push_back({{"name", "project"}, {"configMap", {{"name", project_.name()}}}});
    return all;
  }

  [[nodiscard]] Tree pod(const Words& words, std::int64_t processes) const {
    constexpr int kSecondsToSave = 300;
    const std::int64_t user = *settings_.user_id;
    Tree tolerations = settings_.tolerations.value;
    if (project_.gpus() > 0)
      tolerations.push_back(
          {{"key", "nvidia.com/gpu"}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
    Tree selector;
    for (const Text& label : settings_.node_selector.entries)
      selector[settings_.node_selector.name_of(label)] = *label;
    return {{"restartPolicy", "Never"},
            {"subdomain", nullptr},
            {"terminationGracePeriodSeconds", kSecondsToSave},
            {"automountServiceAccountToken", false},
            {"priorityClassName", if_given(settings_.priority_class)},
            {"nodeSelector", selector},
            {"tolerations", tolerations},
            {"imagePullSecrets", settings_.pull_secret.has_value()
                                     ? Tree::array({{{"name", *settings_.pull_secret}}})
                                     : Tree()},
            {"securityContext",
             {{"runAsNonRoot", true},
              {"runAsUser", user},
              {"runAsGroup", user},
              {"fsGroup", user},
              {"fsGroupChangePolicy", "OnRootMismatch"},
              {"seccompProfile", {{"type", "RuntimeDefault"}}}}},
            {"containers", Tree::array({container(words, processes)})},
            {"volumes", volumes()}};
  }

  const Project& project_;
  const DeploySettings& settings_;
  std::optional<ProjectFiles> files_;
};

void check_scheduling(const DeploySettings& settings) {
  for (const Json& toleration : settings.tolerations.value) {
    for (const auto& [key, value] : toleration.items()) {
      const bool is_text =
          data::Regex("key|operator|value|effect").matches(key) && value.is_string();
      if (!is_text && !(key == "tolerationSeconds" && value.is_number_integer()))
        settings.tolerations.refuse(key +
                                    " is wrong: each has the strings key, operator, value and "
                                    "effect, or the number tolerationSeconds");
    }
  }
  const data::Regex label_key("([a-z0-9.-]{1,253}/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?");
  const data::Regex label_value("([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?");
  for (const Text& label : settings.node_selector.entries) {
    if (!label_key.matches(settings.node_selector.name_of(label)) || !label_value.matches(*label))
      label.refuse("is no label of Kubernetes: use up to 63 letters, digits, ., _ and -");
  }
}

}  // namespace

Files kubernetes_files(Project& project) {
  check_scheduling(project.config.deploy);
  if (!project.config.deploy.image.has_value())
    project.warnings.emplace_back(
        "deploy.image is not set; push the image of Trainyard's Dockerfile to where the nodes can "
        "pull it, and name it there");
  const std::optional<ProjectFiles> in_config_map = files_in_place_of_volume(project);
  const Manifests manifests(project, in_config_map);
  Files files;
  const auto add = [&](const char* file, const std::vector<Tree>& objects) {
    files[file] = kMark;
    for (const Tree& object : objects) files[file] += "---\n" + yaml_of(object);
  };
  if (in_config_map) {
    add("project.yaml", {manifests.config_map()});
  } else {
    if (!project.config.deploy.volume_claim.has_value()) add("volume.yaml", {manifests.claim()});
    add("upload.yaml", {manifests.upload()});
  }
  if (project.has_single_run()) add("train.yaml", manifests.train());
  if (project.has_sweep()) add("sweep.yaml", {manifests.sweep()});
  if (project.has_nightly()) {
    add("nightly.yaml", {manifests.nightly()});
    add("accept.yaml", {manifests.accept()});
  }
  return files;
}

}  // namespace trainyard::deploy
