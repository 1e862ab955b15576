#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

// Jinja's values and what can be done with them, as in Python. What is wrong or not supported
// throws std::invalid_argument, or one of Value's own exceptions.
namespace trainyard::jinja {

using Value = nlohmann::ordered_json;
using Values = std::vector<Value>;

struct Arguments {
  Values positional;
  Value named = Value::object();
};

inline Value undefined() { return Value::value_t::discarded; }
bool is_true(const Value& value);
std::string text_of(const Value& value);
// Small enough that no arithmetic on two of them overflows.
std::int64_t integer_of(const Value& value);
// What a loop goes through: items, keys or characters.
Values items_of(const Value& value);
// Refuses what no chat needs, so that a template cannot fill the memory.
void check_size(std::size_t bytes_or_items);

Value combine(const std::string& operation, const Value& left, const Value& right);
Value look_up(const Value& container, const Value& key);
// Each of the three may be null.
Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step);

// In builtins.cpp. Filters and methods share their names.
Value apply_filter(const std::string& name, const Value& subject, const Arguments& arguments);
bool passes_test(const std::string& name, const Value& subject, const Arguments& arguments);
Value call_function(const std::string& name, const Arguments& arguments);

}  // namespace trainyard::jinja
