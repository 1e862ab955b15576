#include <fmt/format.h>

#include "app/command_line.h"
#include "app/commands.h"
#include "app/shared_flags.h"
#include "pipeline/config/config.h"

namespace trainyard::app {
namespace {

// Where it offers nothing, the shell offers files.
constexpr std::string_view kCompletionScript =
    R"sh(# Completes trainyard in bash, and in zsh after compinit.
_trainyard() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD-1]}} choices=
  if ((COMP_CWORD == 1)); then
    choices="{commands} --help --version"
  elif [[ $before == --set ]]; then
    choices="{keys}"
    [[ -n ${{ZSH_VERSION-}} ]] || compopt -o nospace 2>/dev/null
  elif [[ $before == --device ]]; then
    choices="auto cpu cuda"
  elif [[ $word == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{flags}    esac
  elif [[ $before == deploy ]]; then
    choices="{platforms}"
  fi
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}}
if [[ -n ${{ZSH_VERSION-}} ]]; then autoload -U +X bashcompinit && bashcompinit; fi
complete -o default -F _trainyard trainyard
)sh";

Outcome execute_completion(const NoFlags& /*flags*/, const CommonFlags& /*common*/) {
  std::vector<std::string> names;
  std::string flags;
  for (const Command& command : commands()) {
    names.emplace_back(command.name);
    flags += fmt::format("      {}) choices=\"{}\" ;;\n", command.name,
                         fmt::join(flags_of(command), " "));
  }
  const Config defaults(std::vector<Source>{});
  std::vector<std::string> keys;
  for (const AnySetting* setting : defaults.all()) keys.push_back(setting->key + "=");
  const std::string script =
      fmt::format(kCompletionScript, fmt::arg("commands", fmt::join(names, " ")),
                  fmt::arg("keys", fmt::join(keys, " ")), fmt::arg("flags", flags),
                  fmt::arg("platforms", fmt::join(kPlatforms, " ")));
  return {script, script};
}

}  // namespace

Command completion_command() {
  return make_command("completion",
                      "Print the script that completes commands, flags and keys in bash and zsh",
                      ">> ~/.bash_completion", execute_completion);
}

}  // namespace trainyard::app
