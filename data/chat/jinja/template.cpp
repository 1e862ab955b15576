#include "data/chat/jinja/template.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace trainyard::jinja {

struct Output {
  enum class Jump : std::uint8_t { kNone, kContinue, kBreak };

  Text text;
  Jump jump = Jump::kNone;
};

namespace {

using Statement = std::function<void(Scopes&, Output&)>;
using Jump = Output::Jump;
using Names = std::vector<std::string>;

Value loop_variable(std::int64_t index, const Values& items) {
  const std::int64_t length = std::ssize(items);
  Fields loop{
      {"index0", index},     {"index", index + 1},          {"revindex", length - index},
      {"first", index == 0}, {"last", index == length - 1}, {"revindex0", length - index - 1},
      {"length", length}};
  if (index > 0) loop.emplace_back("previtem", items[index - 1]);
  if (index < length - 1) loop.emplace_back("nextitem", items[index + 1]);
  return loop;
}

void unpack(const Names& names, const Value& item, Fields& frame) {
  if (names.size() == 1) return assign(frame, names[0], item);
  const Value parts = items_of(item);
  if (parts.list()->size() != names.size())
    throw std::invalid_argument("it unpacks a list of another length");
  for (std::size_t at = 0; at < names.size(); ++at) assign(frame, names[at], (*parts.list())[at]);
}

// What is set inside ends with it.
void run_in_frame(const Statement& body, Fields frame, Scopes& scopes, Output& out) {
  scopes.frames.push_back(std::move(frame));
  body(scopes, out);
  scopes.frames.pop_back();
}

Expression captured(const Statement& body) {
  return [body](Scopes& scopes) -> Value {
    Output inner;
    run_in_frame(body, {}, scopes, inner);
    return std::move(inner.text);
  };
}

// A turn of a loop belongs to the message that is its item, or else to the last one that it prints.
void mark_turn(Text& text, const Value& item, std::size_t first_byte, std::size_t first_mark) {
  int message = item.message();
  for (std::size_t at = text.marks.size(); message == kNoMessage && at-- > first_mark;)
    message = text.marks[at].message;
  if (message != kNoMessage && text.bytes.size() > first_byte)
    text.marks.push_back({first_byte, text.bytes.size(), message, kWholeTurn});
}

struct Loop {
  Names names;
  Expression items;
  Expression condition;  // may be null
  Statement body;
  Statement otherwise;  // likewise

  [[nodiscard]] Values chosen(Scopes& scopes) const {
    const Value all = items_of(items(scopes));
    Values kept;
    for (const Value& item : *all.list()) {
      scopes.count_step();
      if (condition) unpack(names, item, scopes.frames.emplace_back());
      if (!condition || is_true(condition(scopes))) kept.push_back(item);
      if (condition) scopes.frames.pop_back();
    }
    return kept;
  }

  void operator()(Scopes& scopes, Output& out) const {
    const Values kept = chosen(scopes);
    if (kept.empty() && otherwise) otherwise(scopes, out);
    for (std::int64_t index = 0; index < std::ssize(kept); ++index) {
      Fields frame{{"loop", loop_variable(index, kept)}};
      unpack(names, kept[index], frame);
      const std::size_t first_byte = out.text.bytes.size();
      const std::size_t first_mark = out.text.marks.size();
      run_in_frame(body, std::move(frame), scopes, out);
      mark_turn(out.text, kept[index], first_byte, first_mark);
      if (std::exchange(out.jump, Jump::kNone) == Jump::kBreak) return;
    }
  }
};

struct Macro {
  std::vector<std::pair<std::string, Expression>> parameters;  // with their defaults, or null
  Statement body;

  Value operator()(Scopes& scopes, const Arguments& given) const {
    scopes.count_step();
    const std::size_t callers = std::exchange(scopes.first_visible, scopes.frames.size());
    scopes.frames.emplace_back();
    std::size_t used = 0;
    for (std::size_t place = 0; place < parameters.size(); ++place) {
      const auto& [name, fallback] = parameters[place];
      const bool is_given = place < given.positional.size() || find(given.named, name) != nullptr;
      used += is_given ? 1 : 0;
      Value value = !is_given && fallback ? fallback(scopes) : given.get(place, name);
      assign(scopes.frames.back(), name, std::move(value));
    }
    if (used < given.positional.size() + given.named.size())
      throw std::invalid_argument("a macro gets an argument that it does not take");
    Output inner;
    body(scopes, inner);
    scopes.frames.pop_back();
    scopes.first_visible = callers;
    return std::move(inner.text);
  }
};

Statement printing(const Expression& value) {
  return [value](Scopes& scopes, Output& out) { print(value(scopes), out.text); };
}

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : lexer_(source) {}

  // Up to a tag that starts with one of `enders`, or without any to the end.
  Statement block(std::initializer_list<std::string_view> enders) {
    constexpr int kDeepest = 200;
    if (++depth_ > kDeepest) throw std::invalid_argument("its blocks are nested too deep");
    const auto ends = [&](std::string_view ender) {
      return lexer_.sees("{%") && lexer_.sees(ender, 1);
    };
    std::vector<Statement> statements;
    while (enders.size() == 0 ? lexer_.peek().kind != Lexeme::Kind::kEnd
                              : std::ranges::none_of(enders, ends)) {
      statements.push_back(statement());
    }
    lexer_.accept("{%");
    --depth_;
    return [statements](Scopes& scopes, Output& out) {
      for (const Statement& statement : statements) {
        if (out.jump == Jump::kNone) statement(scopes, out);
      }
    };
  }

 private:
  Statement statement() {
    if (lexer_.peek().kind == Lexeme::Kind::kText)
      return [text = lexer_.take().text](Scopes&, Output& out) { out.text += text; };
    if (lexer_.accept("{{")) return printing(expression_until("}}"));
    lexer_.expect("{%");
    if (lexer_.accept("if")) return branch();
    if (lexer_.accept("for")) return loop();
    if (lexer_.accept("set")) return assignment();
    if (lexer_.accept("macro")) return macro();
    if (lexer_.accept("filter")) return printing(filtered_block("endfilter"));
    if (lexer_.accept("generation")) {  // marks a response; we find those in any template
      lexer_.expect("%}");
      return printing(captured(block_until("endgeneration")));
    }
    if (!lexer_.sees("break") && !lexer_.sees("continue")) lexer_.refuse_next();
    const Jump jump = lexer_.take().text == "break" ? Jump::kBreak : Jump::kContinue;
    lexer_.expect("%}");
    return [jump](Scopes&, Output& out) { out.jump = jump; };
  }

  Expression expression_until(std::string_view closer) {
    Expression value = parse_expression(lexer_);
    lexer_.expect(closer);
    return value;
  }

  Statement block_until(std::string_view ender) {
    Statement body = block({ender});
    lexer_.take();
    lexer_.expect("%}");
    return body;
  }

  // The filters stand before the block that they take.
  Expression filtered_block(std::string_view ender) {
    const auto body = std::make_shared<Expression>();
    Expression result = parse_filters(lexer_, [body](Scopes& scopes) { return (*body)(scopes); });
    lexer_.expect("%}");
    *body = captured(block_until(ender));
    return result;
  }

  // After a block that may have ended with an else: what follows that, or null.
  Statement else_until(std::string_view ender) {
    const bool has_else = lexer_.take().text == "else";
    lexer_.expect("%}");
    return has_else ? block_until(ender) : Statement();
  }

  Statement branch() {
    std::vector<std::pair<Expression, Statement>> cases;
    do {
      Expression condition = expression_until("%}");
      cases.emplace_back(std::move(condition), block({"elif", "else", "endif"}));
    } while (lexer_.accept("elif"));
    return [cases, otherwise = else_until("endif")](Scopes& scopes, Output& out) {
      for (const auto& [condition, body] : cases) {
        if (is_true(condition(scopes))) return body(scopes, out);
      }
      if (otherwise) otherwise(scopes, out);
    };
  }

  Names names() {
    const bool has_parentheses = lexer_.accept("(");
    Names all{lexer_.take_name()};
    while (lexer_.accept(",")) all.push_back(lexer_.take_name());
    if (has_parentheses) lexer_.expect(")");
    return all;
  }

  Statement loop() {
    Loop loop;
    loop.names = names();
    lexer_.expect("in");
    loop.items = parse_expression(lexer_, /*conditional=*/false);
    if (lexer_.accept("if")) loop.condition = parse_expression(lexer_);
    lexer_.expect("%}");
    loop.body = block({"else", "endfor"});
    loop.otherwise = else_until("endfor");
    return loop;
  }

  Expression assigned_value() {
    if (lexer_.accept("=")) return expression_until("%}");
    if (lexer_.accept("|")) return filtered_block("endset");
    lexer_.expect("%}");
    return captured(block_until("endset"));
  }

  // A plain variable ends with its turn of a loop. A namespace's field outlives it.
  Statement assignment() {
    const Names targets = names();
    const std::string field = lexer_.accept(".") ? lexer_.take_name() : "";
    return [targets, field, expression = assigned_value()](Scopes& scopes, Output&) {
      const Value value = expression(scopes);
      if (field.empty()) return unpack(targets, value, scopes.frames.back());
      const Value owner = scopes.find(targets[0]);
      if (!owner.variables()) throw std::invalid_argument(targets[0] + " is no namespace");
      if (value.variables())
        throw std::invalid_argument("a namespace inside another value is not supported");
      assign(*owner.variables(), field, value);
    };
  }

  Statement macro() {
    const std::string name = lexer_.take_name();
    Macro macro;
    for (lexer_.expect("("); !lexer_.accept(")"); lexer_.accept(",")) {
      const std::string parameter = lexer_.take_name();
      macro.parameters.emplace_back(parameter,
                                    lexer_.accept("=") ? parse_expression(lexer_) : Expression());
    }
    lexer_.expect("%}");
    macro.body = block_until("endmacro");
    return [name, function = Value::of_function(macro)](Scopes& scopes, Output&) {
      assign(scopes.frames.back(), name, function);
    };
  }

  Lexer lexer_;
  int depth_ = 0;
};

}  // namespace

Template::Template(std::string_view source) : body_(StatementParser(source).block({})) {}

Text Template::render(Scopes scopes) const {
  Output out;
  body_(scopes, out);
  return std::move(out.text);
}

}  // namespace trainyard::jinja
