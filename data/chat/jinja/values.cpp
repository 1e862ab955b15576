#include "data/chat/jinja/values.h"

#include <algorithm>
#include <stdexcept>

#include "data/text/utf8.h"

namespace trainyard::jinja {
namespace {

bool are_equal(const Value& left, const Value& right) {
  if (left.is_discarded() || right.is_discarded()) return left.type() == right.type();
  if (left.is_boolean() && right.is_number()) return Value(left.get<bool>() ? 1 : 0) == right;
  return left.is_number() && right.is_boolean() ? are_equal(right, left) : left == right;
}

bool holds(const Value& container, const Value& item) {
  if (container.is_string())
    return text_of(container).find(item.get<std::string>()) != std::string::npos;
  return std::ranges::any_of(items_of(container),
                             [&](const Value& other) { return are_equal(item, other); });
}

Value joined(const Values& items, bool as_text) {
  if (!as_text) return items;
  std::string text;
  for (const Value& item : items) text += text_of(item);
  check_size(text.size());
  return text;
}

Value arithmetic(const std::string& operation, std::int64_t left, std::int64_t right) {
  if (operation == "+") return left + right;
  if (operation == "-") return left - right;
  if (operation == "*") return left * right;
  if (right == 0) throw std::invalid_argument("it divides by zero");
  const std::int64_t rest = ((left % right) + right) % right;
  return operation == "%" ? rest : (left - rest) / right;
}

}  // namespace

bool is_true(const Value& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value != 0;
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  return value.is_structured() && !value.empty();
}

std::string text_of(const Value& value) {
  if (value.is_string()) return value;
  if (value.is_discarded()) return "";
  if (value.is_null()) return "None";
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  if (value.is_number()) return value.dump();
  throw std::invalid_argument("printing a list or a mapping is not supported");
}

std::int64_t integer_of(const Value& value) {
  if (!value.is_number_integer() || std::abs(value.get<double>()) > INT32_MAX)
    throw std::invalid_argument("it needs a whole number of up to 32 bits, and has " +
                                text_of(value));
  return value.get<std::int64_t>();
}

Values items_of(const Value& value) {
  Values items;
  if (value.is_object()) {
    for (const auto& [key, item] : value.items()) items.emplace_back(key);
  } else if (value.is_string()) {
    for (std::string_view rest = value.get_ref<const std::string&>(); !rest.empty();)
      items.emplace_back(data::take_character(rest));
  } else if (!value.is_discarded()) {
    value.get_to(items);
  }
  return items;
}

void check_size(std::size_t bytes_or_items) {
  if (bytes_or_items > 1U << 26U) throw std::invalid_argument("it makes over 64 MiB of text");
}

Value combine(const std::string& operation, const Value& left, const Value& right) {
  if (operation == "==") return are_equal(left, right);
  if (operation == "!=") return !are_equal(left, right);
  if (operation == "in") return holds(right, left);
  if (operation == "<") return left < right;
  if (operation == ">") return left > right;
  if (operation == "<=") return left <= right;
  if (operation == ">=") return left >= right;
  if (operation == "~" || (operation == "+" && left.is_string() && right.is_string()))
    return joined({left, right}, true);
  if (operation == "+" && left.is_array() && right.is_array()) {
    Value both = left;
    both.insert(both.end(), right.begin(), right.end());
    check_size(both.size() * 1024);
    return both;
  }
  if (!left.is_number() || !right.is_number()) {
    throw std::invalid_argument(std::string(left.type_name()) + " " + operation + " " +
                                right.type_name() + " is not supported");
  }
  return arithmetic(operation, integer_of(left), integer_of(right));
}

Value look_up(const Value& container, const Value& key) {
  if (container.is_discarded())
    throw std::invalid_argument("it asks something undefined for " + text_of(key));
  if (key.is_string())
    return container.contains(text_of(key)) ? container[text_of(key)] : undefined();
  if (container.is_string()) return look_up(items_of(container), key);
  if (!container.is_array() || !key.is_number()) return undefined();
  const auto size = static_cast<std::int64_t>(container.size());
  const std::int64_t index = integer_of(key) + (key < 0 ? size : 0);
  return index >= 0 && index < size ? container[index] : undefined();
}

Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  const Values items = items_of(sequence);
  const std::int64_t stride = step.is_null() ? 1 : integer_of(step);
  if (stride == 0) throw std::invalid_argument("a slice has a step of 0");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const std::int64_t highest = lowest + std::ssize(items);
  const auto bound = [&](const Value& given, bool high_by_default) {
    if (given.is_null()) return high_by_default ? highest : lowest;
    return std::clamp(integer_of(given) + (given < 0 ? std::ssize(items) : 0), lowest, highest);
  };
  Values chosen;
  const std::int64_t end = bound(stop, stride > 0);
  for (std::int64_t at = bound(start, stride < 0); (end - at) * stride > 0; at += stride)
    chosen.push_back(items[at]);
  return joined(chosen, sequence.is_string());
}

}  // namespace trainyard::jinja
