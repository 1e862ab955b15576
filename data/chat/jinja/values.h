#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <variant>

#include "data/chat/jinja/text.h"

// Jinja's values and what can be done with them, as in Python. What is wrong or not supported
// throws std::invalid_argument.
namespace trainyard::jinja {

class Value;
struct Arguments;
struct Scopes;

using Values = std::vector<Value>;
using Fields = std::vector<std::pair<std::string, Value>>;  // in their order
using Function = std::function<Value(Scopes&, const Arguments&)>;

// Copies share their contents, so that reading a long list again and again costs nothing.
class Value {
 public:
  Value() = default;  // undefined
  // NOLINTBEGIN(google-explicit-constructor)
  Value(std::nullptr_t none) : held_(none) {}
  Value(bool truth) : held_(truth) {}
  Value(std::int64_t number) : held_(number) {}
  Value(double number) : held_(number) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::string text) : Value(Text{std::move(text)}) {}
  Value(Text text);
  Value(Values items);
  // `message` is the index of the message that these fields are, if they are one.
  Value(Fields fields, int message = kNoMessage);
  // NOLINTEND(google-explicit-constructor)
  static Value of_function(Function function);
  // The one kind that can change. It cannot be put into another value, so nothing holds itself.
  static Value of_namespace(Fields fields);

  [[nodiscard]] bool is_defined() const { return held_.index() != 0; }
  [[nodiscard]] bool is_none() const { return std::holds_alternative<std::nullptr_t>(held_); }
  [[nodiscard]] bool is_number() const { return truth() || integer() || real(); }

  // Each is null for a value of another kind.
  [[nodiscard]] const bool* truth() const { return std::get_if<bool>(&held_); }
  [[nodiscard]] const std::int64_t* integer() const { return std::get_if<std::int64_t>(&held_); }
  [[nodiscard]] const double* real() const { return std::get_if<double>(&held_); }
  [[nodiscard]] const Text* text() const { return shared<const Text>(); }
  [[nodiscard]] const Values* list() const { return shared<const Values>(); }
  [[nodiscard]] const Fields* mapping() const { return shared<const Fields>(); }
  [[nodiscard]] Fields* variables() const { return shared<Fields>(); }  // of a namespace
  [[nodiscard]] const Function* function() const { return shared<const Function>(); }

  [[nodiscard]] int message() const { return message_; }
  [[nodiscard]] const char* kind() const;

 private:
  template <class T>
  [[nodiscard]] T* shared() const {
    const auto* pointer = std::get_if<std::shared_ptr<T>>(&held_);
    return pointer == nullptr ? nullptr : pointer->get();
  }
  void count_in(const Value& item);

  std::variant<std::monostate, std::nullptr_t, bool, std::int64_t, double,
               std::shared_ptr<const Text>, std::shared_ptr<const Values>,
               std::shared_ptr<const Fields>, std::shared_ptr<Fields>,
               std::shared_ptr<const Function>>
      held_;
  std::size_t bytes_ = sizeof(Value);  // as if nothing were shared, which bounds work on it
  int depth_ = 0;
  int message_ = kNoMessage;
};

struct Arguments {
  Values positional;
  Fields named;

  // By its place or else its name; `fallback` if it is not given.
  [[nodiscard]] Value get(std::size_t place, std::string_view name,
                          const Value& fallback = {}) const;
};

// Null if there is none of that name.
const Value* find(const Fields& fields, std::string_view name);
void assign(Fields& fields, const std::string& name, Value value);

bool is_true(const Value& value);
// Small enough that no arithmetic on two of them overflows.
std::int64_t integer_of(const Value& value);
double real_of(const Value& value);
// Refuses any other kind.
const Text& string_of(const Value& value);
// What a loop goes through, as a list: items, keys or characters.
Value items_of(const Value& value);

// In operators.cpp.
Value combine(const std::string& operation, const Value& left, const Value& right);
Value look_up(const Value& container, const Value& key);
// Each of the three may be none.
Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step);

// In printing.cpp: Python's str(), and json.dumps() with its arguments.
void print(const Value& value, Text& out);
Text text_of(const Value& value);
Text to_json(const Value& value, const Arguments& arguments);

// In methods.cpp, filters.cpp and functions.cpp.
Value call_method(const std::string& name, const Value& subject, const Arguments& arguments);
Value apply_filter(const std::string& name, const Value& subject, const Arguments& arguments);
bool passes_test(const std::string& name, const Value& subject, const Arguments& arguments);
Value call_function(const std::string& name, const Arguments& arguments);

}  // namespace trainyard::jinja
