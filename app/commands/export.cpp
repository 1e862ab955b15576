#include "pipeline/stages/export.h"

#include "app/commands.h"
#include "app/outcomes.h"
#include "app/shared_flags.h"
#include "data/remote/url.h"
#include "pipeline/config/sources.h"

namespace trainyard::app {
namespace {

struct ExportFlags {
  std::string model;
  std::string out;
  std::optional<std::string> format;
  std::optional<std::string> type;

  void declare(CLI::App& parser) {
    declare_model(parser, model);
    parser.add_option("--out", out, "The folder or file to write")
        ->type_name("PATH")
        ->required()
        ->check([](const std::string& name) { return name.empty() ? "is empty" : ""; });
    parser
        .add_option("--format", format,
                    "hf is a Hugging Face folder, and gguf a file for llama.cpp. By default gguf "
                    "if PATH ends in .gguf")
        ->check(CLI::IsMember({"hf", "gguf"}));
    parser
        .add_option("--dtype", type,
                    "By default that of the model, or of an adapter's base. llama-quantize makes "
                    "smaller types")
        ->check(CLI::IsMember({"fp32", "bf16", "fp16", "q8_0"}));
  }
};

Outcome execute_export(const ExportFlags& flags, const CommonFlags& common) {
  const std::filesystem::path here = std::filesystem::current_path();
  const std::string format = flags.format.value_or(flags.out.ends_with(".gguf") ? "gguf" : "hf");
  if (flags.type == "q8_0" && format != "gguf")
    throw std::invalid_argument("--dtype q8_0 is a type of GGUF; add --format gguf");
  if (remote::is_url(flags.out))
    throw std::invalid_argument(
        "--out: must be a local path, not a URL; export there, and then upload it");
  const Export job(resolve_model(here, flags.model), resolve_path(here, flags.out), format,
                   flags.type);
  if (!common.dry_run) job.run();
  return plain_outcome(job.describe());
}

}  // namespace

Command export_command() {
  return make_command("export", "Write a model as one folder or GGUF file, with its adapter merged",
                      "runs/experiment --out merged --dtype bf16", execute_export);
}

}  // namespace trainyard::app
