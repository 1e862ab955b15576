#include "data/corpus/odd_files.h"

#include <algorithm>
#include <array>

#include "data/storage/files.h"

namespace trainyard::data {

bool looks_like_table(const TextFile& file) {
  constexpr std::size_t kLines = 3;
  struct Enough {};
  std::vector<std::int64_t> tabs{0};
  try {
    file.read_lines([&](const LinePart& part) {
      tabs.back() += std::ranges::count(part.text, '\t');
      const bool is_indented = part.line == 1 && part.text.starts_with('\t');
      if (is_indented || !part.ends_line || tabs.back() == 0 || tabs.back() != tabs.front())
        throw Enough{};
      if (tabs.emplace_back(); tabs.size() > kLines) throw Enough{};
    });
  } catch (const Enough&) {
    return tabs.size() > kLines;
  }
  return false;
}

std::string kind_of_file(const std::filesystem::path& file) {
  if (file.string().ends_with('~') || file.string().ends_with('#')) return "~";
  return file.has_extension() ? lower_extension(file) : "none";
}

bool is_rarely_prose(const std::string& kind) {
  constexpr std::array kKinds{"~",    "bak",  "old", "orig",  "rej",    "tmp",  "svg", "eps",
                              "ps",   "rtf",  "xml", "log",   "lock",   "map",  "ini", "cfg",
                              "toml", "yaml", "yml", "ipynb", "sbatch", "html", "htm"};
  return std::ranges::count(kKinds, kind) > 0;
}

}  // namespace trainyard::data
