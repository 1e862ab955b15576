#include "app/command.h"

namespace trainyard::app {

const std::vector<Command>& commands() {
  static const std::vector<Command> all{
      {"init", "Write a short commented config to start from", "my-project", kFolder, init_command},
      {"run", "Prepare, train and evaluate: whichever are not up to date",
       "experiment.toml --lr 1e-3 --set model.layers=6 --name deeper", kConfig | kRestart,
       run_command},
      {"prepare", "Train the tokenizer and tokenize the corpus", "experiment.toml", kConfig,
       prepare_command},
      {"train", "Train, or resume from the newest checkpoint", "experiment.toml --steps 5000",
       kConfig | kRestart, train_command},
      {"evaluate", "Score the run's model, or any other, on the validation text and the tasks",
       "experiment.toml --model runs/deeper", kConfig | kOtherModel, evaluate_command},
      {"sweep", "Run the trials of [sweep] that have not finished, and rank them",
       "sweep.toml --part 1/4", kConfig | kShare, sweep_command},
      {"report", "Rank runs and sweeps, or show nightly history, and write the page",
       "runs/a runs/b --out compared.html", kReport, report_command},
      {"nightly", "Evaluate the models of [nightly], record them, and check the gates",
       "experiment.toml --accept", kConfig | kNight, nightly_command},
      {"deploy", "Write the files that run it on GitLab, Kubernetes, Slurm or systemd",
       "kubernetes experiment.toml --set deploy.gpus=8 --out cluster", kPlatform | kConfig,
       deploy_command},
      {"generate", "Sample text from a model", "runs/experiment --prompt 'Once upon a time'",
       kModel | kSampling, generate_command},
      {"tokenize", "Turn stdin into a JSON array of token ids, or back",
       "runs/experiment < notes.txt", kModel | kDecode, tokenize_command},
      {"bench", "Time the training step on random tokens", "configs/bench/gpt2-124m.toml --json",
       kConfig | kProfile, bench_command},
      {"doctor", "Check whether this machine is fit to train", "experiment.toml", kCheckup,
       doctor_command},
      {"stress", "Find the largest batch that each GPU holds, and burn them in", "--burn-in 30m",
       kCheckup | kBurnIn, stress_command},
      {"settings", "List every config key with its default", "", 0, settings_command},
      {"completion", "Print the script that completes commands, flags and keys in bash and zsh",
       ">> ~/.bash_completion", 0, completion_command},
  };
  return all;
}

}  // namespace trainyard::app
