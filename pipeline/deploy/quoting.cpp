#include "pipeline/deploy/quoting.h"

#include <fmt/format.h>
#include <yaml-cpp/emitter.h>

#include <algorithm>

#include "data/text/regex.h"

namespace trainyard::deploy {
namespace {

// yaml-cpp would leave "no" and "1e3" bare, which readers take for a boolean and a number.
void emit_text(YAML::Emitter& out, const std::string& text) {
  static const data::Regex plain(
      R"((?!(?i:y|n|yes|no|on|off|true|false|null)\z)[A-Za-z/][A-Za-z0-9_./-]*)");
  static const data::Regex without_escapes("[ -~]*");
  const bool has_quotes = text.find('"') != std::string::npos;
  if (!plain.matches(text))
    out << (has_quotes && without_escapes.matches(text) ? YAML::SingleQuoted : YAML::DoubleQuoted);
  out << text;
}

void emit(YAML::Emitter& out, const Tree& node) {
  if (node.is_object()) {
    out << YAML::BeginMap;
    for (const auto& [key, value] : node.items()) {
      if (value.is_null()) continue;
      emit_text(out << YAML::Key, key);
      emit(out << YAML::Value, value);
    }
    out << YAML::EndMap;
  } else if (node.is_array()) {
    constexpr std::size_t kShort = 60;
    if (std::ranges::all_of(node, &Tree::is_primitive) &&
        node.dump(-1, ' ', false, Tree::error_handler_t::replace).size() < kShort)
      out << YAML::Flow;
    out << YAML::BeginSeq;
    for (const Tree& item : node) emit(out, item);
    out << YAML::EndSeq;
  } else if (node.is_string()) {
    emit_text(out, node.get<std::string>());
  } else if (node.is_boolean()) {
    out << node.get<bool>();
  } else {
    out << node.get<std::int64_t>();
  }
}

}  // namespace

std::string yaml_of(const Tree& document) {
  YAML::Emitter out;
  out.SetOutputCharset(YAML::EscapeNonAscii);  // YAML 1.1 has line breaks beyond ASCII
  emit(out, document);
  return std::string(out.c_str()) + "\n";
}

std::string shell_word(const std::string& text) {
  static const data::Regex plain("[A-Za-z0-9_./:,+@-]+|--[A-Za-z0-9_./:,+@=-]+");
  return plain.matches(text) ? text : "'" + data::replace_all(text, "'", R"('\'')") + "'";
}

std::string shell_line(const Words& words) {
  Words quoted;
  std::ranges::transform(words, std::back_inserter(quoted), shell_word);
  return fmt::format("{}", fmt::join(quoted, " "));
}

std::string kubernetes_text(const std::string& text) { return data::replace_all(text, "$", "$$"); }

std::string systemd_word(const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') escaped += '\\';
    if (c == '%') escaped += '%';
    escaped += byte < 0x20 || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return shell_word(text) == text ? text : '"' + escaped + '"';
}

}  // namespace trainyard::deploy
