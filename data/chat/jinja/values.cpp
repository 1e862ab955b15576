#include "data/chat/jinja/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "data/text/utf8.h"

namespace trainyard::jinja {

Value::Value(Text text) : bytes_(sizeof(Value) + text.bytes.size()) {
  held_ = std::make_shared<const Text>(std::move(text));
}

Value::Value(Values items) {
  for (const Value& item : items) count_in(item);
  held_ = std::make_shared<const Values>(std::move(items));
}

Value::Value(Fields fields, int message) : message_(message) {
  for (const auto& [name, item] : fields) count_in(item);
  held_ = std::make_shared<const Fields>(std::move(fields));
}

// A variable that is set from itself could grow without end.
void Value::count_in(const Value& item) {
  constexpr int kDeepest = 128;
  if (item.variables() != nullptr)
    throw std::invalid_argument("a namespace inside another value is not supported");
  check_size((bytes_ += item.bytes_) / 4);  // a loop's variable holds two messages again
  depth_ = std::max(depth_, item.depth_ + 1);
  if (depth_ > kDeepest) throw std::invalid_argument("a variable is nested too deep");
}

Value Value::of_function(Function function) {
  Value value;
  value.held_ = std::make_shared<const Function>(std::move(function));
  return value;
}

Value Value::of_namespace(Fields fields) {
  Value value(fields);
  value.held_ = std::make_shared<Fields>(std::move(fields));
  return value;
}

const char* Value::kind() const {
  constexpr std::array kKinds{"something undefined",
                              "none",
                              "a truth value",
                              "a number",
                              "a number",
                              "a text",
                              "a list",
                              "a mapping",
                              "a namespace",
                              "a function"};
  return kKinds.at(held_.index());
}

Value Arguments::get(std::size_t place, std::string_view name, const Value& fallback) const {
  if (place < positional.size()) return positional[place];
  const Value* value = find(named, name);
  return value == nullptr ? fallback : *value;
}

const Value* find(const Fields& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Fields::value_type::first);
  return found == fields.end() ? nullptr : &found->second;
}

void assign(Fields& fields, const std::string& name, Value value) {
  const auto found = std::ranges::find(fields, name, &Fields::value_type::first);
  (found == fields.end() ? fields.emplace_back(name, Value()) : *found).second = std::move(value);
}

bool is_true(const Value& value) {
  if (value.is_number()) return real_of(value) != 0;
  if (const Text* text = value.text()) return !text->bytes.empty();
  if (const Values* list = value.list()) return !list->empty();
  if (const Fields* mapping = value.mapping()) return !mapping->empty();
  return value.is_defined() && !value.is_none();
}

double real_of(const Value& value) {
  if (const bool* truth = value.truth()) return *truth ? 1 : 0;
  if (const std::int64_t* integer = value.integer()) return static_cast<double>(*integer);
  if (const double* real = value.real()) return *real;
  throw std::invalid_argument(fmt::format("it needs a number, and has {}", value.kind()));
}

std::int64_t integer_of(const Value& value) {
  const double number = real_of(value);
  if (value.real() != nullptr || std::abs(number) > INT32_MAX) {
    throw std::invalid_argument(
        fmt::format("it needs a whole number of up to 32 bits, and has {}", number));
  }
  return static_cast<std::int64_t>(number);
}

const Text& string_of(const Value& value) {
  if (const Text* text = value.text()) return *text;
  throw std::invalid_argument(fmt::format("it needs a text, and has {}", value.kind()));
}

Value items_of(const Value& value) {
  if (value.list() != nullptr) return value;
  Values items;
  if (const Fields* mapping = value.mapping()) {
    for (const auto& [name, item] : *mapping) items.emplace_back(name);
  } else if (const Text* text = value.text()) {
    check_size(text->bytes.size() * sizeof(Text));
    for (std::string_view rest = text->bytes; !rest.empty();)
      items.emplace_back(text->part(data::take_character(rest)));
  } else if (value.is_defined()) {
    throw std::invalid_argument(fmt::format("it loops over {}", value.kind()));
  }
  return items;
}

}  // namespace trainyard::jinja
