#include "app/commands.h"
#include "pipeline/config/sources.h"
#include "pipeline/inventory/listing.h"

namespace trainyard::app {
namespace {

struct ListFlags {
  std::string folder = ".";

  void declare(CLI::App& parser) {
    parser.add_option("DIR", folder,
                      "Where to look, at any depth; by default the working directory");
  }
};

Outcome execute_list(const ListFlags& flags, const CommonFlags& /*common*/) {
  const Json runs =
      inventory::list_runs(resolve_path(std::filesystem::current_path(), flags.folder));
  return {{{"runs", runs}},
          runs.empty() ? "There is no run, sweep or nightly here.\n"
                       : inventory::listing_as_text(runs)};
}

}  // namespace

Command list_command() {
  return make_command("list", "List runs, sweeps and nightlies, with their state, score and size",
                      "runs", execute_list);
}

}  // namespace trainyard::app
