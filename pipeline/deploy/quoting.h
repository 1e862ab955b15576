#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

// In each of these languages, a user's text stays text.
namespace trainyard::deploy {

using Words = std::vector<std::string>;
using Tree = nlohmann::ordered_json;

// A key whose value is null is left out.
std::string yaml_of(const Tree& document);

std::string shell_word(const std::string& text);
std::string shell_line(const Words& words);

// For a container's command, args and env, where $(NAME) would be replaced.
std::string kubernetes_text(const std::string& text);

// One item of a setting that takes quotes. In ExecStart's arguments, $ must be doubled too.
std::string systemd_word(const std::string& text);

}  // namespace trainyard::deploy
