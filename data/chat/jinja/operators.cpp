#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "data/chat/jinja/values.h"
#include "data/text/utf8.h"

namespace trainyard::jinja {
namespace {

[[noreturn]] void refuse(const std::string& operation, const Value& left, const Value& right) {
  throw std::invalid_argument(
      fmt::format("{} {} {} is not supported", left.kind(), operation, right.kind()));
}

bool are_equal(const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return real_of(left) == real_of(right);
  if (left.text() && right.text()) return left.text()->bytes == right.text()->bytes;
  if (left.list() && right.list())
    return std::ranges::equal(*left.list(), *right.list(), are_equal);
  if (left.mapping() && right.mapping()) {
    return left.mapping()->size() == right.mapping()->size() &&
           std::ranges::all_of(*left.mapping(), [&](const auto& field) {
             const Value* other = find(*right.mapping(), field.first);
             return other != nullptr && are_equal(field.second, *other);
           });
  }
  return (left.is_none() && right.is_none()) || (!left.is_defined() && !right.is_defined());
}

bool is_less(const Value& left, const Value& right) {
  if (left.text() && right.text()) return left.text()->bytes < right.text()->bytes;
  if (!left.is_number() || !right.is_number()) refuse("<", left, right);
  return real_of(left) < real_of(right);
}

bool holds(const Value& container, const Value& item) {
  if (const Text* text = container.text())
    return text->bytes.find(string_of(item).bytes) != std::string::npos;
  const Value items = items_of(container);
  return std::ranges::any_of(*items.list(),
                             [&](const Value& other) { return are_equal(item, other); });
}

Value joined(const Value& left, const Value& right) {
  Text both;
  if (left.text() && right.text())
    both.bytes.reserve(left.text()->bytes.size() + right.text()->bytes.size());
  print(left, both);
  print(right, both);
  return both;
}

Value added(const Value& left, const Value& right) {
  if (left.list() && right.list()) {
    Values both = *left.list();
    both.insert(both.end(), right.list()->begin(), right.list()->end());
    return both;
  }
  if (!left.text() || !right.text()) refuse("+", left, right);
  const Text& plain = left.text()->is_safe ? *right.text() : *left.text();
  if (left.text()->is_safe != right.text()->is_safe &&
      plain.bytes.find_first_of("<>&'\"") != std::string::npos)
    throw std::invalid_argument("escaping HTML, by + after the filter safe, is not supported");
  return joined(left, right);
}

Value repeated(const Text& text, std::int64_t times) {
  check_size(std::max<std::int64_t>(times, 0));
  Text all;
  for (; times > 0; --times) all += text;
  return all;
}

Value arithmetic(const std::string& operation, const Value& left, const Value& right) {
  const bool is_whole = !left.real() && !right.real() && operation != "/";
  const double a = is_whole ? static_cast<double>(integer_of(left)) : real_of(left);
  const double b = is_whole ? static_cast<double>(integer_of(right)) : real_of(right);
  if (is_whole && operation == "*") return integer_of(left) * integer_of(right);
  const auto typed = [&](double result) {
    return is_whole ? Value(static_cast<std::int64_t>(result)) : Value(result);
  };
  if (operation == "+") return typed(a + b);
  if (operation == "-") return typed(a - b);
  if (operation == "*") return a * b;
  if (b == 0) throw std::invalid_argument("it divides by zero");
  if (operation == "/") return a / b;
  return typed(operation == "//" ? std::floor(a / b) : a - (b * std::floor(a / b)));
}

// The bytes from character `first` to before character `end`.
std::string_view characters(std::string_view text, std::int64_t first, std::int64_t end) {
  for (std::int64_t at = 0; at < first; ++at) data::take_character(text);
  std::string_view rest = text;
  for (std::int64_t at = first; at < end; ++at) data::take_character(rest);
  return text.substr(0, text.size() - rest.size());
}

std::int64_t slice_length(const Value& sequence) {
  return sequence.list() ? std::ssize(*sequence.list())
                         : data::count_characters(string_of(sequence).bytes);
}

}  // namespace

Value combine(const std::string& operation, const Value& left, const Value& right) {
  if (operation == "==") return are_equal(left, right);
  if (operation == "!=") return !are_equal(left, right);
  if (operation == "in") return holds(right, left);
  if (operation == "<") return is_less(left, right);
  if (operation == ">")
    return is_less(right, left);  // NOLINT(readability-suspicious-call-argument)
  if (operation == "<=")
    return !is_less(right, left);  // NOLINT(readability-suspicious-call-argument)
  if (operation == ">=") return !is_less(left, right);
  if (operation == "~") return joined(left, right);
  if (left.is_number() && right.is_number()) return arithmetic(operation, left, right);
  if (operation == "+") return added(left, right);
  if (operation == "*" && left.text()) return repeated(*left.text(), integer_of(right));
  refuse(operation, left, right);
}

Value look_up(const Value& container, const Value& key) {
  if (!container.is_defined())
    throw std::invalid_argument("it asks something undefined for " + text_of(key).bytes);
  if (const Fields* fields = container.mapping() ? container.mapping() : container.variables()) {
    const Value* found = key.text() ? find(*fields, key.text()->bytes) : nullptr;
    return found == nullptr ? Value() : *found;
  }
  if (!key.integer() || (!container.list() && !container.text())) return {};
  const std::int64_t size = slice_length(container);
  const std::int64_t index = integer_of(key) + (integer_of(key) < 0 ? size : 0);
  if (index < 0 || index >= size) return {};
  const Text* text = container.text();
  return text ? text->part(characters(text->bytes, index, index + 1)) : (*container.list())[index];
}

Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  const std::int64_t size = slice_length(sequence);
  const std::int64_t stride = step.is_none() ? 1 : integer_of(step);
  if (stride == 0) throw std::invalid_argument("a slice has a step of 0");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool high_by_default) {
    if (given.is_none()) return high_by_default ? lowest + size : lowest;
    const std::int64_t index = integer_of(given);
    return std::clamp(index + (index < 0 ? size : 0), lowest, lowest + size);
  };
  const std::int64_t first = bound(start, stride < 0);
  const std::int64_t end = bound(stop, stride > 0);
  const Text* text = sequence.text();
  if (text && stride == 1) return text->part(characters(text->bytes, first, end));

  const Value items = items_of(sequence);
  Values chosen;
  for (std::int64_t at = first; (end - at) * stride > 0; at += stride)
    chosen.push_back((*items.list())[at]);
  return text ? apply_filter("join", chosen, {}) : chosen;
}

}  // namespace trainyard::jinja
