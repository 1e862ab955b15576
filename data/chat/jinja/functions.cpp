// Jinja's tests and global functions.
#include <map>
#include <stdexcept>

#include "data/chat/jinja/values.h"

namespace trainyard::jinja {
namespace {

Values range(const Values& given) {
  const std::int64_t end = integer_of(given[given.size() == 1 ? 0 : 1]);
  const std::int64_t step = given.size() == 3 ? integer_of(given[2]) : 1;
  Values numbers;
  for (std::int64_t at = given.size() == 1 ? 0 : integer_of(given[0]); (end - at) * step > 0;
       at += step) {
    numbers.emplace_back(at);
    check_size(numbers.size() * 512);
  }
  return numbers;
}

bool divides(const Value& divisor, const Value& number) {
  return !is_true(combine("%", number, divisor));
}

}  // namespace

bool passes_test(const std::string& name, const Value& subject, const Arguments& arguments) {
  static const std::map<std::string, std::string> comparisons{
      {"equalto", "=="}, {"eq", "=="}, {"==", "=="}, {"ne", "!="}, {"!=", "!="},
      {"lt", "<"},       {"<", "<"},   {"le", "<="}, {"<=", "<="}, {"gt", ">"},
      {">", ">"},        {"ge", ">="}, {">=", ">="}, {"in", "in"}};
  if (name == "defined" || name == "undefined") return subject.is_defined() == (name == "defined");
  if (name == "true" || name == "false")
    return subject.truth() && is_true(subject) == (name == "true");
  if (name == "none") return subject.is_none();
  if (name == "boolean") return subject.truth() != nullptr;
  if (name == "integer") return subject.integer() != nullptr;
  if (name == "float") return subject.real() != nullptr;
  if (name == "number") return subject.is_number();
  if (name == "string") return subject.text() != nullptr;
  if (name == "mapping") return subject.mapping() != nullptr;
  if (name == "callable") return subject.function() != nullptr;
  if (name == "iterable" || name == "sequence")
    return subject.text() || subject.list() || subject.mapping() || !subject.is_defined();
  if (name == "even" || name == "odd") return divides(std::int64_t{2}, subject) == (name == "even");
  if (arguments.positional.size() == 1) {
    const Value& other = arguments.positional[0];
    if (name == "divisibleby") return divides(other, subject);
    if (name == "sameas" && (other.truth() || other.is_none()))
      return subject.kind() == other.kind() && is_true(subject) == is_true(other);
    if (comparisons.contains(name)) return is_true(combine(comparisons.at(name), subject, other));
  }
  throw std::invalid_argument("the test " + name + " is not supported");
}

Value call_function(const std::string& name, const Arguments& arguments) {
  const Values& given = arguments.positional;
  if (name == "namespace" && given.empty()) return Value::of_namespace(arguments.named);
  if (name == "dict" && given.empty()) return arguments.named;
  if (name == "range" && !given.empty() && given.size() <= 3) return range(given);
  if (name == "raise_exception" && given.size() == 1)
    throw std::invalid_argument("it refuses these messages: " + text_of(given[0]).bytes);
  throw std::invalid_argument("the function " + name + " is not supported");
}

}  // namespace trainyard::jinja
