// Jinja's filters.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <stdexcept>

#include "data/chat/jinja/values.h"
#include "data/text/utf8.h"
#include "data/text/white_space.h"

namespace trainyard::jinja {
namespace {

Values list_of(const Value& value) {
  const Value items = items_of(value);
  return *items.list();
}

Arguments after(const Arguments& given, std::ptrdiff_t first) {
  const Values& all = given.positional;
  return {{all.begin() + std::min(first, std::ssize(all)), all.end()}, given.named};
}

// "a.b" reaches inside.
Value attribute_of(Value item, const Value& path) {
  if (!path.text()) return path.is_defined() ? look_up(item, path) : item;
  for (const Value& name : list_of(call_method("split", path, {{"."}}))) item = look_up(item, name);
  return item;
}

Value joined(const Value& items, const Arguments& given) {
  const Value between = given.get(0, "d");
  Text all;
  bool is_first = true;
  for (const Value& item : list_of(items)) {
    if (!std::exchange(is_first, false)) print(between, all);
    print(attribute_of(item, given.get(1, "attribute")), all);
  }
  return all;
}

// select("equalto", 1), selectattr("role", "equalto", "user") and their opposites.
Values sifted(const Value& items, const Arguments& given, bool by_attribute, bool wanted) {
  const Arguments test = after(given, by_attribute ? 1 : 0);
  Values kept;
  for (const Value& item : is_true(items) ? list_of(items) : Values()) {
    const Value tested = by_attribute ? attribute_of(item, given.get(0, "")) : item;
    const bool passes = test.positional.empty() ? is_true(tested)
                                                : passes_test(string_of(test.positional[0]).bytes,
                                                              tested, after(test, 1));
    if (passes == wanted) kept.push_back(item);
  }
  return kept;
}

Value or_default(const Value& value, const Value& fallback, bool also_if_false) {
  return !value.is_defined() || (also_if_false && !is_true(value)) ? fallback : value;
}

Values mapped(const Value& items, const Arguments& given) {
  Values all = is_true(items) ? list_of(items) : Values();
  for (Value& item : all) {
    item = given.positional.empty()
               ? or_default(attribute_of(item, given.get(0, "attribute")), given.get(1, "default"),
                            false)
               : apply_filter(string_of(given.positional[0]).bytes, item, after(given, 1));
  }
  return all;
}

// Jinja sorts and compares texts without regard to case, unless it is told otherwise.
Value sort_key(const Value& item, const Value& case_sensitive) {
  return item.text() && !is_true(case_sensitive) ? call_method("lower", item, {}) : item;
}

Values sorted(Values items, const Value& by, const Value& case_sensitive, const Value& reverse) {
  std::ranges::stable_sort(
      items,
      [&](const Value& left, const Value& right) {
        return is_true(combine(is_true(reverse) ? ">" : "<", left, right));
      },
      [&](const Value& item) { return sort_key(attribute_of(item, by), case_sensitive); });
  return items;
}

Value extreme(const Value& items, bool largest) {
  return look_up(sorted(list_of(items), {}, false, largest), std::int64_t{0});
}

Values unique(const Value& items) {
  Values kept;
  std::map<std::string, bool> seen;
  for (const Value& item : list_of(items)) {
    if (!std::exchange(seen[to_json(sort_key(item, false), {}).bytes], true)) kept.push_back(item);
  }
  return kept;
}

Values pairs_of(const Value& mapping) {
  return mapping.is_defined() ? list_of(call_method("items", mapping, {})) : Values();
}

std::int64_t length_of(const Value& value) {
  if (const Text* text = value.text()) return data::count_characters(text->bytes);
  return std::ssize(*items_of(value).list());
}

// NaN if it is none.
double number_in(const Value& value) {
  double number = value.is_number() ? real_of(value) : NAN;
  if (const Text* text = value.text()) {
    const std::string_view digits = data::trim(text->bytes);
    if (std::from_chars(digits.begin(), digits.end(), number).ptr != digits.end()) number = NAN;
  }
  return number;
}

Value as_real(const Value& value, const Value& fallback) {
  const double number = number_in(value);
  return std::isnan(number) ? fallback : Value(number);
}

Value as_integer(const Value& value, const Value& fallback) {
  const double number = number_in(value);
  return std::abs(number) < 0x1p62 ? Value(static_cast<std::int64_t>(number)) : fallback;
}

Text indented(const Value& text, const Arguments& given) {
  const Value width = given.get(0, "width", std::int64_t{4});
  const Value indent = width.text() ? width : combine("*", " ", width);
  Text all;
  bool is_first = true;
  for (const Value& line : list_of(call_method("split", text, {{"\n"}}))) {
    if (!is_first) all += "\n";
    if (is_first ? is_true(given.get(1, "first")) : is_true(line) || is_true(given.get(2, "blank")))
      print(indent, all);
    print(line, all);
    is_first = false;
  }
  return all;
}

Text as_safe(Text text) {
  text.is_safe = true;
  return text;
}

Value as_text(const Value& value) { return value.text() ? value : text_of(value); }

struct Filter {
  std::size_t most_arguments;
  Value (*apply)(const Value& x, const Arguments& given);
};

#define TRAINYARD_GIVES(...) \
  [](const Value& x, [[maybe_unused]] const Arguments& given) -> Value { return __VA_ARGS__; }

const std::map<std::string, Filter> kFilters{
    {"trim", {1, TRAINYARD_GIVES(call_method("strip", as_text(x), given))}},
    {"upper", {0, TRAINYARD_GIVES(call_method("upper", as_text(x), {}))}},
    {"lower", {0, TRAINYARD_GIVES(call_method("lower", as_text(x), {}))}},
    {"capitalize", {0, TRAINYARD_GIVES(call_method("capitalize", as_text(x), {}))}},
    {"title", {0, TRAINYARD_GIVES(call_method("title", as_text(x), {}))}},
    {"replace", {3, TRAINYARD_GIVES(call_method("replace", as_text(x), given))}},
    {"indent", {3, TRAINYARD_GIVES(indented(x, given))}},
    {"string", {0, TRAINYARD_GIVES(as_text(x))}},
    {"safe", {0, TRAINYARD_GIVES(as_safe(text_of(x)))}},
    {"tojson", {4, TRAINYARD_GIVES(to_json(x, given))}},
    {"int", {1, TRAINYARD_GIVES(as_integer(x, given.get(0, "default", std::int64_t{0})))}},
    {"float", {1, TRAINYARD_GIVES(as_real(x, given.get(0, "default", 0.0)))}},
    {"min", {0, TRAINYARD_GIVES(extreme(x, false))}},
    {"max", {0, TRAINYARD_GIVES(extreme(x, true))}},
    {"length", {0, TRAINYARD_GIVES(length_of(x))}},
    {"count", {0, TRAINYARD_GIVES(length_of(x))}},
    {"list", {0, TRAINYARD_GIVES(items_of(x))}},
    {"items", {0, TRAINYARD_GIVES(pairs_of(x))}},
    {"first", {0, TRAINYARD_GIVES(look_up(items_of(x), std::int64_t{0}))}},
    {"last", {0, TRAINYARD_GIVES(look_up(items_of(x), std::int64_t{-1}))}},
    {"reverse", {0, TRAINYARD_GIVES(slice(x, nullptr, nullptr, std::int64_t{-1}))}},
    {"unique", {0, TRAINYARD_GIVES(unique(x))}},
    {"join", {2, TRAINYARD_GIVES(joined(x, given))}},
    {"map", {5, TRAINYARD_GIVES(mapped(x, given))}},
    {"select", {2, TRAINYARD_GIVES(sifted(x, given, false, true))}},
    {"reject", {2, TRAINYARD_GIVES(sifted(x, given, false, false))}},
    {"selectattr", {3, TRAINYARD_GIVES(sifted(x, given, true, true))}},
    {"rejectattr", {3, TRAINYARD_GIVES(sifted(x, given, true, false))}},
    {"sort",
     {3, TRAINYARD_GIVES(sorted(list_of(x), given.get(2, "attribute"),
                                given.get(1, "case_sensitive"), given.get(0, "reverse")))}},
    {"dictsort",
     {1, TRAINYARD_GIVES(sorted(pairs_of(x), std::int64_t{0}, given.get(0, "case_sensitive"),
                                given.get(2, "reverse")))}},
    {"default",
     {2, TRAINYARD_GIVES(
             or_default(x, given.get(0, "default_value", ""), is_true(given.get(1, "boolean"))))}},
};

#undef TRAINYARD_GIVES

}  // namespace

Value apply_filter(const std::string& name, const Value& subject, const Arguments& arguments) {
  const auto found = kFilters.find(name == "d" ? "default" : name);
  if (found == kFilters.end())
    throw std::invalid_argument("the filter " + name + " is not supported");
  if (arguments.positional.size() + arguments.named.size() > found->second.most_arguments ||
      (name == "dictsort" && find(arguments.named, "by") != nullptr))
    throw std::invalid_argument("the filter " + name + " is not supported with these arguments");
  return found->second.apply(subject, arguments);
}

}  // namespace trainyard::jinja
