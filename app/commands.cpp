#include "app/commands.h"

namespace trainyard::app {

const std::vector<Command>& commands() {
  static const std::vector<Command> all{
      init_command(),      run_command(),      preview_command(), prepare_command(),
      train_command(),     evaluate_command(), sweep_command(),   report_command(),
      list_command(),      clean_command(),    nightly_command(), deploy_command(),
      generate_command(),  chat_command(),     export_command(),  tokenize_command(),
      bench_command(),     doctor_command(),   stress_command(),  settings_command(),
      completion_command()};
  return all;
}

}  // namespace trainyard::app
