#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <functional>
#include <map>
#include <stdexcept>

#include "data/chat/jinja/values.h"
#include "data/text/regex.h"
#include "data/text/white_space.h"

namespace trainyard::jinja {
namespace {

std::string stripped(std::string_view text, const Values& given, bool start, bool end) {
  if (given.empty()) {
    if (start) text = data::trim_start(text);
    return std::string(end ? data::trim_end(text) : text);
  }
  const std::string run = "[" + data::Regex::escape(text_of(given[0])) + "]+";
  return data::Regex(fmt::format("{}|{}", start ? "\\A" + run : "", end ? run + "\\z" : ""))
      .replace(text, "");
}

// The first letter goes to `first`, the others to `later`.
std::string recased(std::string text, int (*first)(int), int (*later)(int)) {
  for (char& byte : text) {
    if (byte < 0) throw std::invalid_argument("changing the case is supported for ASCII only");
    byte = static_cast<char>((&byte == text.data() ? first : later)(byte));
  }
  return text;
}

Value split(std::string_view text, const std::string& separator) {
  Value parts = Value::array();
  for (std::size_t at = 0; !separator.empty() && (at = text.find(separator)) != text.npos;) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(text);
  return parts;
}

std::string join(const Value& items, const Values& given) {
  std::vector<std::string> texts;
  for (const Value& item : items_of(items)) texts.push_back(text_of(item));
  return fmt::format("{}", fmt::join(texts, given.empty() ? "" : text_of(given[0])));
}

// selectattr("role", "equalto", "user") and its like.
Value sifted(const Value& items, const Values& given, bool wanted) {
  Value kept = Value::array();
  for (const Value& item : items_of(items)) {
    const Value field = look_up(item, given.at(0));
    const bool passes = given.size() == 1 ? is_true(field)
                                          : passes_test(text_of(given[1]), field,
                                                        {Values(given.begin() + 2, given.end())});
    if (passes == wanted) kept.push_back(item);
  }
  return kept;
}

Value or_default(const Value& value, const Value& fallback, bool also_if_false) {
  return value.is_discarded() || (also_if_false && !is_true(value)) ? fallback : value;
}

struct Filter {
  std::size_t least_arguments;
  std::size_t most_arguments;
  Value (*apply)(const Value& x, const Values& given);
};

#define TRAINYARD_GIVES(result)                                                        \
  []([[maybe_unused]] const Value& x, [[maybe_unused]] const Values& given) -> Value { \
    return result;                                                                     \
  }

const std::map<std::string, Filter> kFilters{
    {"trim", {0, 1, TRAINYARD_GIVES(stripped(text_of(x), given, true, true))}},
    {"strip", {0, 1, TRAINYARD_GIVES(stripped(text_of(x), given, true, true))}},
    {"lstrip", {0, 1, TRAINYARD_GIVES(stripped(text_of(x), given, true, false))}},
    {"rstrip", {0, 1, TRAINYARD_GIVES(stripped(text_of(x), given, false, true))}},
    {"upper", {0, 0, TRAINYARD_GIVES(recased(text_of(x), toupper, toupper))}},
    {"lower", {0, 0, TRAINYARD_GIVES(recased(text_of(x), tolower, tolower))}},
    {"capitalize", {0, 0, TRAINYARD_GIVES(recased(text_of(x), toupper, tolower))}},
    {"startswith", {1, 1, TRAINYARD_GIVES(text_of(x).starts_with(text_of(given[0])))}},
    {"endswith", {1, 1, TRAINYARD_GIVES(text_of(x).ends_with(text_of(given[0])))}},
    {"replace",
     {2, 2, TRAINYARD_GIVES(data::replace_all(text_of(x), text_of(given[0]), text_of(given[1])))}},
    {"split", {1, 1, TRAINYARD_GIVES(split(text_of(x), text_of(given[0])))}},
    {"string", {0, 0, TRAINYARD_GIVES(text_of(x))}},
    {"length", {0, 0, TRAINYARD_GIVES(std::ssize(items_of(x)))}},
    {"list", {0, 0, TRAINYARD_GIVES(items_of(x))}},
    {"first", {0, 0, TRAINYARD_GIVES(look_up(x, 0))}},
    {"last", {0, 0, TRAINYARD_GIVES(look_up(x, -1))}},
    {"selectattr", {1, 3, TRAINYARD_GIVES(sifted(x, given, true))}},
    {"rejectattr", {1, 3, TRAINYARD_GIVES(sifted(x, given, false))}},
    {"join",
     {0, 1, TRAINYARD_GIVES(x.is_string() ? join(given.at(0), Values(1, x)) : join(x, given))}},
    {"default",
     {1, 2, TRAINYARD_GIVES(or_default(x, given[0], given.size() > 1 && is_true(given[1])))}},
    {"get",
     {1, 2,
      TRAINYARD_GIVES(
          or_default(look_up(x, given[0]), given.size() > 1 ? given[1] : Value(), false))}},
};

#undef TRAINYARD_GIVES

}  // namespace

Value apply_filter(const std::string& name, const Value& subject, const Arguments& arguments) {
  const auto found = kFilters.find(name);
  if (found == kFilters.end()) throw std::invalid_argument(name + " is not supported");
  const Filter& filter = found->second;
  const std::size_t count = arguments.positional.size();
  if (count < filter.least_arguments || count > filter.most_arguments || !arguments.named.empty())
    throw std::invalid_argument(name + " is not supported with these arguments");
  Value result = filter.apply(subject, arguments.positional);
  if (result.is_string()) check_size(result.get_ref<const std::string&>().size());
  return result;
}

bool passes_test(const std::string& name, const Value& subject, const Arguments& arguments) {
  if (name == "defined" || name == "undefined")
    return subject.is_discarded() != (name == "defined");
  if (name == "true" || name == "false") return subject.is_boolean() && subject == (name == "true");
  if (name == "none") return subject.is_null();
  if (name == "string") return subject.is_string();
  if (name == "number") return subject.is_number() || subject.is_boolean();
  if (name == "mapping") return subject.is_object();
  if (name == "iterable" || name == "sequence")
    return !subject.is_primitive() || subject.is_string();
  if ((name == "equalto" || name == "eq" || name == "==") && arguments.positional.size() == 1)
    return combine("==", subject, arguments.positional[0]);
  throw std::invalid_argument("the test " + name + " is not supported");
}

Value call_function(const std::string& name, const Arguments& arguments) {
  const Values& given = arguments.positional;
  if (name == "namespace" && given.empty()) return arguments.named;
  if (name == "raise_exception" && given.size() == 1)
    throw std::invalid_argument("it refuses these messages: " + text_of(given[0]));
  if (name == "strftime_now" && given.size() == 1) {
    return fmt::format(fmt::runtime("{:" + text_of(given[0]) + "}"),
                       fmt::localtime(std::time(nullptr)));
  }
  if (name != "range" || given.empty() || given.size() > 3)
    throw std::invalid_argument("the function " + name + " is not supported");
  const std::int64_t end = integer_of(given[given.size() == 1 ? 0 : 1]);
  const std::int64_t step = given.size() == 3 ? integer_of(given[2]) : 1;
  Value numbers = Value::array();
  for (std::int64_t at = given.size() == 1 ? 0 : integer_of(given[0]); (end - at) * step > 0;
       at += step) {
    numbers.push_back(at);
    check_size(numbers.size() * 1024);
  }
  return numbers;
}

}  // namespace trainyard::jinja
