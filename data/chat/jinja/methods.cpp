// The methods of Python's str and dict.
#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "data/chat/jinja/values.h"
#include "data/text/utf8.h"
#include "data/text/white_space.h"

namespace trainyard::jinja {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

Text stripped(const Text& text, const Arguments& given, bool start, bool end) {
  std::string_view kept = text.bytes;
  const Value characters = given.get(0, "chars", nullptr);
  if (characters.is_none()) {
    if (start) kept = data::trim_start(kept);
    return text.part(end ? data::trim_end(kept) : kept);
  }
  const auto goes = [&](std::string_view one) {
    return string_of(characters).bytes.find(one) != kNowhere;
  };
  for (std::string_view rest = kept; start && !rest.empty() && goes(data::take_character(rest));)
    kept = rest;
  while (end && !kept.empty()) {
    std::size_t last = kept.size() - 1;
    while (last > 0 && data::continues_character(kept[last])) --last;
    if (!goes(kept.substr(last))) break;
    kept = kept.substr(0, last);
  }
  return text.part(kept);
}

enum class Case : std::uint8_t { kUpper, kLower, kCapitalized, kTitle };

Text recased(const Text& text, Case wanted) {
  std::string result;
  bool after_letter = false;
  for (std::string_view rest = text.bytes; !rest.empty(); data::take_character(rest)) {
    const auto code = static_cast<std::int32_t>(data::first_character(rest).code_point);
    const bool upper = wanted == Case::kUpper || (wanted == Case::kCapitalized && result.empty()) ||
                       (wanted == Case::kTitle && !after_letter);
    const bool is_small = utf8proc_category(code) == UTF8PROC_CATEGORY_LL;
    // Python maps these to two letters, or by their place in the word.
    if (upper ? code == U'ß' || (is_small && utf8proc_toupper(code) == code)
              : code == U'İ' || code == U'Σ')
      throw std::invalid_argument("changing the case of " + data::utf8_of(code) +
                                  " is not supported");
    result += data::utf8_of(upper ? utf8proc_toupper(code) : utf8proc_tolower(code));
    after_letter = is_small || utf8proc_category(code) == UTF8PROC_CATEGORY_LU;
  }
  return text.rewritten(std::move(result));
}

void add_part(Values& parts, const Text& text, std::string_view stretch) {
  check_size(parts.size() * sizeof(Text));
  parts.emplace_back(text.part(stretch));
}

Values split_at_spaces(const Text& text, std::int64_t most) {
  Values parts;
  for (std::string_view rest = data::trim_start(text.bytes); !rest.empty(); --most) {
    std::string_view after = most == 0 ? rest.substr(rest.size()) : rest;
    while (!after.empty() && data::trim_start(after).size() == after.size())
      data::take_character(after);
    add_part(parts, text, rest.substr(0, rest.size() - after.size()));
    rest = data::trim_start(after);
  }
  return parts;
}

Values split(const Text& text, const Arguments& given, bool from_end) {
  std::int64_t most = integer_of(given.get(1, "maxsplit", std::int64_t{-1}));
  const Value separator = given.get(0, "sep", nullptr);
  if (separator.is_none() && (!from_end || most < 0)) return split_at_spaces(text, most);
  const std::string& between = string_of(separator).bytes;
  if (between.empty()) throw std::invalid_argument("it splits at an empty separator");
  Values parts;
  std::string_view rest = text.bytes;
  for (; most != 0; --most) {
    const std::size_t at = from_end ? rest.rfind(between) : rest.find(between);
    if (at == kNowhere) break;
    const std::string_view before = rest.substr(0, at);
    const std::string_view after = rest.substr(at + between.size());
    add_part(parts, text, from_end ? after : before);
    rest = from_end ? before : after;
  }
  add_part(parts, text, rest);
  if (from_end) std::ranges::reverse(parts);
  return parts;
}

// What is put in counts as part of the text, so that it does not seem to have lost anything.
Text replaced(const Text& text, const Arguments& given) {
  const Value parts =
      split(text, {{given.get(0, "old"), given.get(2, "count", std::int64_t{-1})}}, false);
  const Value added = given.get(1, "new");
  Text result = string_of(apply_filter("join", parts, {{string_of(added)}}));
  const bool is_one_piece = text.marks.size() == 1 && text.marks[0].begin == 0 &&
                            text.marks[0].end == text.bytes.size() && added.text()->marks.empty();
  return is_one_piece ? text.rewritten(std::move(result.bytes)) : result;
}

bool has_affix(const Text& text, const Value& affixes, bool at_end) {
  const Value all = affixes.list() ? affixes : Values{affixes};
  return std::ranges::any_of(*all.list(), [&](const Value& affix) {
    const std::string& bytes = string_of(affix).bytes;
    return at_end ? text.bytes.ends_with(bytes) : text.bytes.starts_with(bytes);
  });
}

Text without_affix(const Text& text, const Value& affix, bool at_end) {
  const std::size_t cut = has_affix(text, affix, at_end) ? string_of(affix).bytes.size() : 0;
  return text.part(std::string_view(text.bytes).substr(at_end ? 0 : cut, text.bytes.size() - cut));
}

std::int64_t index_in(const Text& text, std::size_t byte) {
  return byte == kNowhere ? -1
                          : data::count_characters(std::string_view(text.bytes).substr(0, byte));
}

Text formatted(const Text& pattern, const Values& arguments) {
  const Values parts = split(pattern, {{"{}"}}, false);
  Text all;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    if (parts.size() > arguments.size() + 1 ||
        string_of(parts[index]).bytes.find_first_of("{}") != kNowhere)
      throw std::invalid_argument("format() is supported only with an argument for each {}");
    if (index > 0) print(arguments[index - 1], all);
    print(parts[index], all);
  }
  return all;
}

struct TextMethod {
  std::size_t most_arguments;
  Value (*call)(const Text& x, const Arguments& given);
};

#define TRAINYARD_GIVES(result) \
  [](const Text& x, [[maybe_unused]] const Arguments& given) -> Value { return result; }

const std::map<std::string, TextMethod> kTextMethods{
    {"strip", {1, TRAINYARD_GIVES(stripped(x, given, true, true))}},
    {"lstrip", {1, TRAINYARD_GIVES(stripped(x, given, true, false))}},
    {"rstrip", {1, TRAINYARD_GIVES(stripped(x, given, false, true))}},
    {"upper", {0, TRAINYARD_GIVES(recased(x, Case::kUpper))}},
    {"lower", {0, TRAINYARD_GIVES(recased(x, Case::kLower))}},
    {"capitalize", {0, TRAINYARD_GIVES(recased(x, Case::kCapitalized))}},
    {"title", {0, TRAINYARD_GIVES(recased(x, Case::kTitle))}},
    {"startswith", {1, TRAINYARD_GIVES(has_affix(x, given.get(0, ""), false))}},
    {"endswith", {1, TRAINYARD_GIVES(has_affix(x, given.get(0, ""), true))}},
    {"removeprefix", {1, TRAINYARD_GIVES(without_affix(x, given.get(0, ""), false))}},
    {"removesuffix", {1, TRAINYARD_GIVES(without_affix(x, given.get(0, ""), true))}},
    {"find", {1, TRAINYARD_GIVES(index_in(x, x.bytes.find(string_of(given.get(0, "")).bytes)))}},
    {"rfind", {1, TRAINYARD_GIVES(index_in(x, x.bytes.rfind(string_of(given.get(0, "")).bytes)))}},
    {"count", {1, TRAINYARD_GIVES(std::ssize(split(x, given, false)) - 1)}},
    {"split", {2, TRAINYARD_GIVES(split(x, given, false))}},
    {"rsplit", {2, TRAINYARD_GIVES(split(x, given, true))}},
    {"replace", {3, TRAINYARD_GIVES(replaced(x, given))}},
    {"format", {9, TRAINYARD_GIVES(formatted(x, given.positional))}},
    {"join", {1, TRAINYARD_GIVES(apply_filter("join", given.get(0, ""), {{x}}))}},
};

#undef TRAINYARD_GIVES

}  // namespace

Value call_method(const std::string& name, const Value& subject, const Arguments& arguments) {
  const std::size_t count = arguments.positional.size() + arguments.named.size();
  if (const auto method = kTextMethods.find(name);
      subject.text() && method != kTextMethods.end() && count <= method->second.most_arguments)
    return method->second.call(*subject.text(), arguments);
  const Fields* fields = subject.mapping();
  if (fields && name == "get" && count <= 2) {
    const Value found = look_up(subject, arguments.get(0, ""));
    return found.is_defined() ? found : arguments.get(1, "", nullptr);
  }
  if (fields && name == "keys" && count == 0) return items_of(subject);
  if (fields && (name == "items" || name == "values") && count == 0) {
    Values items;
    for (const auto& [key, item] : *fields)
      items.push_back(name == "items" ? Values{key, item} : item);
    return items;
  }
  throw std::invalid_argument(fmt::format("{}() of {} is not supported{}", name, subject.kind(),
                                          count == 0 ? "" : " with these arguments"));
}

}  // namespace trainyard::jinja
