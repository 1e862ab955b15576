#include "data/chat/jinja/expressions.h"

#include <algorithm>
#include <map>
#include <ranges>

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

// From the loosest binding to the tightest.
class ExpressionParser {
 public:
  explicit ExpressionParser(Lexer& lexer) : lexer_(lexer) {}

  Expression conditional() {
    Expression value = logical("or");
    if (!lexer_.accept("if")) return value;
    const Expression condition = logical("or");
    const Expression otherwise = lexer_.accept("else") ? conditional() : constant(undefined());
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

 private:
  Expression negated() { return lexer_.accept("not") ? negation(negated()) : binary(0); }

  Expression binary(std::size_t level) {
    static const std::vector<std::vector<std::string_view>> levels{
        {"==", "!=", "<", ">", "<=", ">=", "in", "not"}, {"+", "-"}, {"~"}, {"*", "//", "%"}};
    if (level == levels.size()) return operand();
    Expression left = binary(level + 1);
    while (std::ranges::any_of(levels[level], [&](auto word) { return lexer_.sees(word); })) {
      const bool negates = lexer_.accept("not");
      if (negates && !lexer_.sees("in")) lexer_.refuse_next();
      const std::string operation = lexer_.take().text;
      left = [operation, left, right = binary(level + 1)](Scopes& scopes) {
        return combine(operation, left(scopes), right(scopes));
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
    while (lexer_.sees("|") || lexer_.sees("is")) {
      const bool is_test = lexer_.take().text == "is";
      const bool negates = is_test && lexer_.accept("not");
      const std::string name = lexer_.take_name();
      const ArgumentList given = arguments(lexer_.accept("(") ? ")" : "");
      subject = !is_test ? filtered(name, subject, given) : [=](Scopes& scopes) -> Value {
        return passes_test(name, subject(scopes), given(scopes)) != negates;
      };
    }
    return subject;
  }

  Expression signed_value() {
    if (!lexer_.accept("-")) return with_suffixes(primary());
    return [operand = signed_value()](Scopes& scopes) { return combine("-", 0, operand(scopes)); };
  }

  Expression with_suffixes(Expression subject) {
    while (true) {
      if (lexer_.accept("[")) {
        subject = subscript(subject);
      } else if (lexer_.accept(".")) {
        const std::string name = lexer_.take_name();
        subject = lexer_.accept("(")
                      ? filtered(name, subject, arguments(")"))
                      : [=](Scopes& scopes) { return look_up(subject(scopes), name); };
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
      return [=](Scopes& scopes) { return look_up(subject(scopes), parts[0](scopes)); };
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
    if (lexer_.peek().kind == Kind::kNumber) return constant(Value::parse(lexer_.take().text));
    if (lexer_.accept("["))
      return [items = arguments("]")](Scopes& scopes) -> Value { return items(scopes).positional; };
    if (lexer_.accept("{"))
      return [fields = arguments("}")](Scopes& scopes) { return fields(scopes).named; };
    if (lexer_.accept("(")) {
      return [items = arguments(")")](Scopes& scopes) -> Value {
        const Values tuple = items(scopes).positional;
        return tuple.size() == 1 ? tuple[0] : Value(tuple);
      };
    }
    return named(lexer_.take_name());
  }

  Expression named(const std::string& name) {
    if (name == "true" || name == "True") return constant(true);
    if (name == "false" || name == "False") return constant(false);
    if (name == "none" || name == "None") return constant(nullptr);
    if (lexer_.accept("(")) {
      return [name, given = arguments(")")](Scopes& scopes) {
        if (name == "strftime_now" && scopes.find(name) == nullptr)
          throw std::invalid_argument("it needs today's date, which would change the data daily");
        return call_function(name, given(scopes));
      };
    }
    return [name](Scopes& scopes) {
      const Value* value = scopes.find(name);
      return value == nullptr ? undefined() : *value;
    };
  }

  // Up to `closer`; none if that is empty. Named ones are name=value, or 'name': value.
  ArgumentList arguments(std::string_view closer) {
    std::vector<std::pair<std::optional<std::string>, Expression>> all;
    while (!closer.empty() && !lexer_.accept(closer)) {
      std::optional<std::string> name;
      if (lexer_.sees("=", 1) || (lexer_.peek().kind == Kind::kString && lexer_.sees(":", 1))) {
        name = lexer_.take().text;
        lexer_.take();
      }
      all.emplace_back(name, conditional());
      if (!lexer_.sees(closer)) lexer_.expect(",");
    }
    return [all](Scopes& scopes) {
      Arguments given;
      for (const auto& [name, value] : all)
        (name ? given.named[*name] : given.positional.emplace_back()) = value(scopes);
      return given;
    };
  }

  Lexer& lexer_;
  int depth_ = 0;
};

}  // namespace

Value* Scopes::find(const std::string& name) {
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    if (frame->contains(name)) return &(*frame)[name];
  }
  return nullptr;
}

Expression parse_expression(Lexer& lexer, bool conditional) {
  return conditional ? ExpressionParser(lexer).conditional()
                     : ExpressionParser(lexer).logical("or");
}

}  // namespace trainyard::jinja
