#include "pipeline/config/sources.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <stdexcept>

#include "data/corpus/text_file.h"
#include "data/hub/repository.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

// It is one setting, which a later source replaces and does not merge.
constexpr std::string_view kWholeTable = "sweep.matrix";

using OriginOf = std::function<std::string(const toml::node&)>;

Json to_json(const toml::node& node) {
  if (node.is_string()) return node.ref<std::string>();
  if (node.is_integer()) return node.ref<std::int64_t>();
  if (node.is_floating_point()) return node.ref<double>();
  if (node.is_boolean()) return node.ref<bool>();
  if (!node.is_array()) {
    Json fields = Json::object();  // also for a date, which no setting takes
    if (const toml::table* table = node.as_table()) {
      for (const auto& [name, child] : *table) fields[name.str()] = to_json(child);
    }
    return fields;
  }
  Json items = Json::array();
  for (const toml::node& item : *node.as_array()) items.push_back(to_json(item));
  return items;
}

void flatten(const std::string& key, const toml::node& node, const OriginOf& origin_of,
             std::vector<Assignment>& assignments) {
  const toml::table* table = node.as_table();
  if (table != nullptr && (key.empty() || !table->empty()) && key != kWholeTable) {
    for (const auto& [name, child] : *table) {
      flatten(fmt::format("{}{}{}", key, key.empty() ? "" : ".", name.str()), child, origin_of,
              assignments);
    }
  } else {
    assignments.push_back({key, to_json(node), origin_of(node), std::nullopt});
  }
}

toml::table parse_file(const fs::path& file) {
  constexpr std::uintmax_t kMaxBytes = 1U << 20U;
  if (fs::is_regular_file(file) && fs::file_size(file) > kMaxBytes) {
    throw std::invalid_argument(shown(file) +
                                ": is over 1 MiB, so it is no config; give a TOML file");
  }
  if (fs::is_directory(file))
    throw std::invalid_argument(shown(file) + ": is a folder, not a file");
  const std::string text = data::TextFile(shown(file)).read_all();
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw std::invalid_argument(fmt::format(
        "{}:{}: not valid TOML at column {}: {}. Lines look like "
        "[table], key = 1.5 or key = \"text\"",
        shown(file), error.source().begin.line, error.source().begin.column, error.description()));
  }
}

std::vector<Source> read_chain(const fs::path& file, std::vector<fs::path> extending) {
  toml::table table = parse_file(file);
  const OriginOf origin_of = [&](const toml::node& node) {
    return fmt::format("{}:{}", shown(file), node.source().begin.line);
  };
  std::vector<Source> sources;
  if (const toml::node* extends = table.get("extends")) {
    const auto refuse = [&](const std::string& problem) {
      throw std::invalid_argument(origin_of(*extends) + ": extends: " + problem);
    };
    if (!extends->is_string()) refuse("must be the path of a config file");
    const fs::path parent = resolve_path(file.parent_path(), extends->ref<std::string>());
    if (!fs::is_regular_file(parent))
      refuse(shown(parent) + " is not a file; the path is relative to this one");
    extending.push_back(fs::weakly_canonical(file));
    if (std::ranges::count(extending, fs::canonical(parent)) > 0) {
      refuse(shown(parent) + " leads back to this file; break the circle");
    }
    sources = read_chain(parent, extending);
    table.erase("extends");
  }
  sources.push_back({file.parent_path(), {}, file});
  flatten("", table, origin_of, sources.back().assignments);
  return sources;
}

std::optional<toml::table> parse_value(const std::string& text) {
  try {
    toml::table table = toml::parse("value = " + text);
    return table.size() == 1 ? std::optional(std::move(table)) : std::nullopt;
  } catch (const toml::parse_error&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<Source> read_config_file(const fs::path& file) {
  return read_chain(resolve_path(fs::current_path(), file), {});
}

std::vector<Assignment> parse_override(const std::string& key, const std::string& text,
                                       const std::string& origin) {
  std::vector<Assignment> assignments;
  if (const std::optional<toml::table> parsed = parse_value(text)) {
    flatten(key, *parsed->get("value"), [&](const toml::node&) { return origin; }, assignments);
  } else {
    double number = 0;  // TOML has no ".5"
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
    const bool numeric = failure == std::errc() && end == text.data() + text.size();
    assignments.push_back({key, numeric ? Json(number) : Json(text), origin, std::nullopt});
  }
  if (assignments.front().key == key) assignments.front().as_typed = text;
  return assignments;
}

fs::path resolve_path(const fs::path& base, const std::string& path) {
  const char* home = std::getenv("HOME");
  const fs::path joined =
      path.starts_with("~/") && home != nullptr ? fs::path(home) / path.substr(2) : base / path;
  fs::path resolved;
  for (const fs::path& name : joined) {
    if (name == ".." && fs::is_symlink(resolved)) resolved = fs::weakly_canonical(resolved);
    if (name == "..") {
      resolved = resolved.parent_path();
    } else if (!name.empty() && name != ".") {
      resolved /= name;
    }
  }
  return resolved;
}

fs::path resolve_model(const fs::path& base, const std::string& named) {
  const bool is_on_hub = hub::is_hub_name(named) && !named.starts_with("runs/") &&
                         !fs::exists(base / *fs::path(named).begin());
  return is_on_hub ? fs::path(named) : resolve_path(base, named);
}

std::string shown(const fs::path& path) {
  const fs::path relative = path.lexically_relative(fs::current_path());
  return relative.empty() || *relative.begin() == ".." ? path : relative;
}

}  // namespace trainyard
