#include "data/chat/jinja/expressions.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <stdexcept>

namespace trainyard::jinja {
namespace {

using Kind = Lexeme::Kind;
using ArgumentList = std::function<Arguments(Scopes&)>;

Expression constant(const Value& value) {
  return [value](Scopes&) { return value; };
}

Expression negation(const Expression& operand) {
  return [operand](Scopes& scopes) -> Value { return !is_true(operand(scopes)); };
}

Expression filtered(const std::string& name, const Expression& subject, const ArgumentList& given) {
  return [=](Scopes& scopes) { return apply_filter(name, subject(scopes), given(scopes)); };
}

Value number_in(std::string_view digits) {
  std::int64_t integer = 0;
  const std::from_chars_result whole = std::from_chars(digits.begin(), digits.end(), integer);
  if (whole.ec == std::errc() && whole.ptr == digits.end()) return integer;
  double real = INFINITY;
  std::from_chars(digits.begin(), digits.end(), real);
  return real;
}

// For Jinja a mapping's methods are attributes too: a.items is the method whatever a holds, and
// a["items"] is if a has no such key.
Value member(const Value& container, const Value& key, bool prefers_method) {
  Value found = look_up(container, key);
  if (!container.mapping() || !key.text() || (found.is_defined() && !prefers_method)) return found;
  const std::string& name = key.text()->bytes;
  if (name != "items" && name != "keys" && name != "values" && name != "get") return found;
  return Value::of_function([container, name](Scopes&, const Arguments& given) {
    return call_method(name, container, given);
  });
}

Value call(const std::string& name, Scopes& scopes, const Arguments& given) {
  const Value callee = scopes.find(name);
  return callee.function() ? (*callee.function())(scopes, given) : call_function(name, given);
}

// From the loosest binding to the tightest.
class ExpressionParser {
 public:
  explicit ExpressionParser(Lexer& lexer) : lexer_(lexer) {}

  Expression conditional() {
    Expression value = logical("or");
    if (!lexer_.accept("if")) return value;
    const Expression condition = logical("or");
    const Expression otherwise = lexer_.accept("else") ? conditional() : constant({});
    return [=](Scopes& scopes) { return (is_true(condition(scopes)) ? value : otherwise)(scopes); };
  }

  Expression logical(std::string_view word) {
    const bool is_or = word == "or";
    Expression left = is_or ? logical("and") : negated();
    if (!lexer_.accept(word)) return left;
    return [left, right = logical(word), is_or](Scopes& scopes) {
      Value value = left(scopes);
      return is_true(value) == is_or ? value : right(scopes);
    };
  }

  Expression filter(const Expression& subject) {
    const std::string name = lexer_.take_name();
    return filtered(name, subject, arguments(lexer_.accept("(") ? ")" : ""));
  }

 private:
  Expression negated() { return lexer_.accept("not") ? negation(negated()) : binary(0); }

  Expression binary(std::size_t level) {
    static const std::vector<std::vector<std::string_view>> levels{
        {"==", "!=", "<", ">", "<=", ">=", "in", "not"}, {"+", "-"}, {"~"}, {"*", "/", "//", "%"}};
    if (level == levels.size()) return operand();
    Expression left = binary(level + 1);
    while (std::ranges::any_of(levels[level], [&](auto word) { return lexer_.sees(word); })) {
      const bool negates = lexer_.accept("not");
      if (negates && !lexer_.sees("in")) lexer_.refuse_next();
      const std::string operation = lexer_.take().text;
      left = [operation, left, right = binary(level + 1)](Scopes& scopes) {
        const Value first = left(scopes);
        return combine(operation, first, right(scopes));
      };
      if (negates) left = negation(left);
      if (level == 0) break;  // a < b < c would mean something else
    }
    return left;
  }

  // Each kind of bracket comes back to here.
  Expression operand() {
    constexpr int kDeepest = 64;
    if (++depth_ > kDeepest) throw std::invalid_argument("its brackets are nested too deep");
    Expression value = with_filters(signed_value());
    --depth_;
    return value;
  }

  Expression with_filters(Expression subject) {
    while (lexer_.sees("|") || lexer_.sees("is"))
      subject = lexer_.take().text == "is" ? test(subject) : filter(subject);
    return subject;
  }

  // Its one argument needs no brackets, as in "is equalto 1".
  Expression test(const Expression& subject) {
    const bool negates = lexer_.accept("not");
    const std::string name = lexer_.take_name();
    const bool has_bare_argument =
        (lexer_.peek().kind != Kind::kSymbol || lexer_.sees("[")) &&
        std::ranges::none_of(std::array{"and", "or", "if", "else", "is"},
                             [&](const char* word) { return lexer_.sees(word); });
    ArgumentList given;
    if (has_bare_argument) {
      given = [one = with_suffixes(primary())](Scopes& scopes) { return Arguments{{one(scopes)}}; };
    } else {
      given = arguments(lexer_.accept("(") ? ")" : "");
    }
    return [=](Scopes& scopes) -> Value {
      return passes_test(name, subject(scopes), given(scopes)) != negates;
    };
  }

  Expression signed_value() {
    if (!lexer_.accept("-")) return with_suffixes(primary());
    return [operand = signed_value()](Scopes& scopes) {
      return combine("-", std::int64_t{0}, operand(scopes));
    };
  }

  Expression attribute(const Expression& subject) {
    const Value key =
        lexer_.peek().kind == Kind::kNumber ? number_in(lexer_.take().text) : lexer_.take_name();
    if (!lexer_.accept("("))
      return [=](Scopes& scopes) { return member(subject(scopes), key, true); };
    return [subject, name = text_of(key).bytes, given = arguments(")")](Scopes& scopes) {
      return call_method(name, subject(scopes), given(scopes));
    };
  }

  Expression with_suffixes(Expression subject) {
    while (true) {
      if (lexer_.accept("[")) {
        subject = subscript(subject);
      } else if (lexer_.accept(".")) {
        subject = attribute(subject);
      } else {
        return subject;
      }
    }
  }

  Expression subscript(const Expression& subject) {
    std::vector<Expression> parts;
    do {
      parts.push_back(lexer_.sees(":") || lexer_.sees("]") ? constant(nullptr) : conditional());
    } while (parts.size() < 3 && lexer_.accept(":"));
    lexer_.expect("]");
    if (parts.size() == 1)
      return [=](Scopes& scopes) { return member(subject(scopes), parts[0](scopes), false); };
    parts.resize(3, constant(nullptr));
    return [=](Scopes& scopes) {
      return slice(subject(scopes), parts[0](scopes), parts[1](scopes), parts[2](scopes));
    };
  }

  Expression primary() {
    if (lexer_.peek().kind == Kind::kString) {
      std::string text;
      while (lexer_.peek().kind == Kind::kString) text += lexer_.take().text;
      return constant(text);
    }
    if (lexer_.peek().kind == Kind::kNumber) return constant(number_in(lexer_.take().text));
    if (lexer_.accept("["))
      return [items = arguments("]")](Scopes& scopes) -> Value { return items(scopes).positional; };
    if (lexer_.accept("{")) return mapping();
    if (lexer_.accept("(")) return in_parentheses();
    return named(lexer_.take_name());
  }

  Expression mapping() {
    std::vector<std::pair<Expression, Expression>> entries;
    while (!lexer_.accept("}")) {
      const Expression key = conditional();
      lexer_.expect(":");
      entries.emplace_back(key, conditional());
      if (!lexer_.sees("}")) lexer_.expect(",");
    }
    return [entries](Scopes& scopes) -> Value {
      Fields fields;
      for (const auto& [key, value] : entries)
        assign(fields, string_of(key(scopes)).bytes, value(scopes));
      return fields;
    };
  }

  // A tuple is a list here.
  Expression in_parentheses() {
    if (lexer_.accept(")")) return constant(Values());
    Expression first = conditional();
    if (lexer_.accept(")")) return first;
    lexer_.expect(",");
    return [first, rest = arguments(")")](Scopes& scopes) -> Value {
      Values items = rest(scopes).positional;
      items.insert(items.begin(), first(scopes));
      return items;
    };
  }

  Expression named(const std::string& name) {
    if (name == "true" || name == "True") return constant(true);
    if (name == "false" || name == "False") return constant(false);
    if (name == "none" || name == "None") return constant(nullptr);
    if (lexer_.accept("(")) {
      return [name, given = arguments(")")](Scopes& scopes) {
        return call(name, scopes, given(scopes));
      };
    }
    return [name](Scopes& scopes) { return scopes.find(name); };
  }

  // Up to `closer`; none if that is empty.
  ArgumentList arguments(std::string_view closer) {
    std::vector<std::pair<std::optional<std::string>, Expression>> all;
    while (!closer.empty() && !lexer_.accept(closer)) {
      std::optional<std::string> name;
      if (lexer_.sees("=", 1)) {
        name = lexer_.take().text;
        lexer_.take();
      }
      all.emplace_back(name, conditional());
      if (!lexer_.sees(closer)) lexer_.expect(",");
    }
    return [all](Scopes& scopes) {
      Arguments given;
      for (const auto& [name, value] : all)
        (name ? given.named.emplace_back(*name, Value()).second : given.positional.emplace_back()) =
            value(scopes);
      return given;
    };
  }

  Lexer& lexer_;
  int depth_ = 0;
};

}  // namespace

Expression parse_filters(Lexer& lexer, const Expression& subject) {
  ExpressionParser parser(lexer);
  Expression result = parser.filter(subject);
  while (lexer.accept("|")) result = parser.filter(result);
  return result;
}

Expression parse_expression(Lexer& lexer, bool conditional) {
  return conditional ? ExpressionParser(lexer).conditional()
                     : ExpressionParser(lexer).logical("or");
}

}  // namespace trainyard::jinja
