#pragma once

#include "pipeline/config/open_table.h"
#include "pipeline/config/settings.h"

namespace trainyard {

// clang-format off
struct DeploySettings {
  static ValueType<std::string> dns_label(int most) {
    return types::matching("up to " + std::to_string(most) + " small letters, digits and -, from a letter on",
        "(?=.{1," + std::to_string(most) + "}\\z)[a-z]([a-z0-9-]*[a-z0-9])?");
  }
  static ValueType<std::string> plain_word() {
    return types::matching("letters, digits and _ . , : -", R"([A-Za-z0-9_][A-Za-z0-9_.,:-]*)");
  }

  SettingList& all;
  Text name{all, "deploy.name", kDeploy, dns_label(40), nullptr,
      "Starts the names of jobs and units. By default the run folder's name."};
  Text image{all, "deploy.image", kDeploy,
      types::matching("an image such as \"team/trainyard:1\"", R"([A-Za-z0-9][A-Za-z0-9_./:@-]*)"), nullptr,
      "Built from the Dockerfile (GitLab, Kubernetes). By default trainyard with this version as its "
      "tag, on GitLab in the project's registry."};
  Text program{all, "deploy.program", kDeploy, types::text(), nullptr,
      "How the job calls Trainyard. By default trainyard in an image, and else this program's path."};
  Whole gpus{all, "deploy.gpus", kDeploy, types::whole(0, 64), nullptr,
      "On each host. By default 1, or 0 if run.device is cpu."};
  Whole hosts{all, "deploy.hosts", kDeploy, types::whole(1, 4096), 1,
      "That train the one run together (Kubernetes, Slurm)."};
  Whole cpus{all, "deploy.cpus", kDeploy, types::whole(1, 4096), nullptr,
      "Cores for each process (Kubernetes, Slurm). By default 4, or run.threads."};
  Setting<MemoryAmount> memory{all, "deploy.memory", kDeploy, types::bytes(), nullptr,
      "Of each host (Kubernetes, Slurm). By default the cluster decides."};
  Setting<Seconds> time_limit{all, "deploy.time_limit", kDeploy, types::duration(), "3h",
      "Of one job (GitLab, Slurm). Training saves before it, and goes on in the next."};
  WholeOrAuto sweep_jobs{all, "deploy.sweep_jobs", kDeploy, types::whole_or_auto(1000), "auto",
      "Jobs that share a sweep. auto is one for each trial, up to 200; or 1 with sweep.early_stop or tpe."};
  Whole parallel{all, "deploy.parallel", kDeploy, types::whole(1, 1000), 8,
      "How many of those run at once (Kubernetes, Slurm)."};
  OpenTable<std::string> env{all, "deploy.env", kDeploy, types::text(),
      "An environment variable of the jobs. It is written into the files, so keep secrets out."};

  Setting<Json> tags{all, "deploy.gitlab.tags", kDeploy,
      types::list("a list of strings without $", [](const Json& tag) {
        return tag.is_string() && !tag.get<std::string>().empty() && tag.get<std::string>().find('$') == std::string::npos;
      }), nullptr,
      "Of the runners that compute. By default GitLab's hosted GPU runner, or none without GPUs."};

  Text space{all, "deploy.kubernetes.namespace", kDeploy, dns_label(63), nullptr,
      "By default that of kubectl's context."};
  Text volume_claim{all, "deploy.kubernetes.volume_claim", kDeploy, dns_label(63), nullptr,
      "An existing claim that holds the project at its top. By default volume.yaml makes one."};
  Setting<MemoryAmount> volume_size{all, "deploy.kubernetes.volume_size", kDeploy, types::bytes(), "100GiB",
      "Of the claim in volume.yaml, or with run.mirror, of each pod's own disk."};
  Text storage_class{all, "deploy.kubernetes.storage_class", kDeploy, plain_word(), nullptr,
      "Of that claim. By default the cluster's."};
  Setting<MemoryAmount> shared_memory{all, "deploy.kubernetes.shared_memory", kDeploy, types::bytes(), "2GiB",
      "The size of /dev/shm, which NCCL uses."};
  Whole user_id{all, "deploy.kubernetes.user_id", kDeploy, types::whole(1, 2147483647), 1000,
      "The user and group that the pods run as."};
  Text secret{all, "deploy.kubernetes.secret", kDeploy, dns_label(63), nullptr,
      "A Secret whose keys become variables, such as HF_TOKEN and TRAINYARD_WEBHOOK."};
  Text pull_secret{all, "deploy.kubernetes.pull_secret", kDeploy, dns_label(63), nullptr,
      "The Secret for a private image."};
  Text priority_class{all, "deploy.kubernetes.priority_class", kDeploy, plain_word(), nullptr,
      "The PriorityClass, which decides who preempts whom."};
  Setting<Json> tolerations{all, "deploy.kubernetes.tolerations", kDeploy,
      types::list("a list of tables", &Json::is_object), nullptr,
      "As Kubernetes has them, besides that of nvidia.com/gpu."};
  OpenTable<std::string> node_selector{all, "deploy.kubernetes.node_selector", kDeploy, types::text(),
      "A label that the nodes must have."};

  Text partition{all, "deploy.slurm.partition", kDeploy, plain_word(), nullptr,
      "By default the cluster's."};
  Text account{all, "deploy.slurm.account", kDeploy, plain_word(), nullptr,
      "By default the user's."};
  Setting<Json> options{all, "deploy.slurm.options", kDeploy,
      types::list("a list of sbatch options such as \"--qos=long\", without quotes, backslashes or line breaks",
          [](const Json& option) { return types::matching("", R"(--[a-z-]+(=[^"'\\\x00-\x1F]+)?)").parse(option).has_value(); }),
      nullptr, "Further #SBATCH lines."};

  Text user{all, "deploy.systemd.user", kDeploy, types::matching("a user's name", R"([a-zA-Z_][a-zA-Z0-9_-]{0,30})"), nullptr,
      "Makes system units that run as this user. By default they are for systemctl --user."};
};
// clang-format on

}  // namespace trainyard
