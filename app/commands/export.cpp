#include "pipeline/stages/export.h"

#include "app/commands.h"
#include "app/outcomes.h"
#include "app/shared_flags.h"
#include "pipeline/config/sources.h"

namespace trainyard::app {
namespace {

struct ExportFlags {
  std::string model;
  std::string out;
  std::string format = "hf";
  std::optional<std::string> type;

  void declare(CLI::App& parser) {
    declare_model(parser, model);
    parser.add_option("--out", out, "The folder to write")
        ->type_name("PATH")
        ->required()
        ->check([](const std::string& name) { return name.empty() ? "is empty" : ""; });
    parser.add_option("--format", format, "hf is a Hugging Face folder")
        ->check(CLI::IsMember({"hf"}))
        ->capture_default_str();
    parser.add_option("--dtype", type, "By default that of the model, or of an adapter's base")
        ->check(CLI::IsMember({"fp32", "bf16", "fp16"}));
  }
};

Outcome execute_export(const ExportFlags& flags, const CommonFlags& common) {
  const std::filesystem::path here = std::filesystem::current_path();
  const Export job(resolve_model(here, flags.model), resolve_path(here, flags.out),
                   flags.type ? std::optional(models::type_named(*flags.type)) : std::nullopt);
  if (!common.dry_run) job.run();
  return plain_outcome(job.describe());
}

}  // namespace

Command export_command() {
  return make_command("export", "Write a model as one folder, with its adapter merged",
                      "runs/experiment --out merged --dtype bf16", execute_export);
}

}  // namespace trainyard::app
