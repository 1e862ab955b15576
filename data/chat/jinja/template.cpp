#include "data/chat/jinja/template.h"

#include <algorithm>
#include <stdexcept>

#include "data/text/json_text.h"

namespace trainyard::jinja {

struct Rendering {
  enum class Jump : std::uint8_t { kNone, kContinue, kBreak };

  Scopes scopes;
  std::string text;
  Jump jump = Jump::kNone;
  std::int64_t iterations = 0;
};

namespace {

using Statement = std::function<void(Rendering&)>;
using Jump = Rendering::Jump;

Value loop_variable(std::int64_t index, const Values& items) {
  const std::int64_t length = std::ssize(items);
  Value loop{
      {"index0", index},     {"index", index + 1},          {"revindex", length - index},
      {"first", index == 0}, {"last", index == length - 1}, {"revindex0", length - index - 1},
      {"length", length}};
  if (index > 0) loop["previtem"] = items[index - 1];
  if (index < length - 1) loop["nextitem"] = items[index + 1];
  return loop;
}

Value frame_of(const std::vector<std::string>& names, const Value& item) {
  Value frame = Value::object();
  for (std::size_t at = 0; at < names.size(); ++at)
    frame[names[at]] = names.size() == 1 ? item : item.at(at);
  return frame;
}

void count_iteration(Rendering& rendering) {
  constexpr std::int64_t kMostIterations = 1'000'000;
  if (++rendering.iterations > kMostIterations) throw std::invalid_argument("it loops too long");
}

// A variable that is set from itself could grow without end.
std::size_t checked_size(const Value& value, int depth = 0) {
  constexpr int kDeepest = 64;
  constexpr std::size_t kBytesOfAValue = 256;
  if (depth > kDeepest) throw std::invalid_argument("a variable is nested too deep");
  if (value.is_string()) return kBytesOfAValue + value.get_ref<const std::string&>().size();
  std::size_t bytes = kBytesOfAValue;
  if (!value.is_structured()) return bytes;
  for (const Value& item : value) check_size(bytes += checked_size(item, depth + 1));
  return bytes;
}

void run_loop(Rendering& rendering, const std::vector<std::string>& names, const Values& items,
              const Statement& body) {
  for (std::int64_t index = 0; index < std::ssize(items); ++index) {
    rendering.scopes.frames.emplace_back(frame_of(names, items[index]))["loop"] =
        loop_variable(index, items);
    body(rendering);
    rendering.scopes.frames.pop_back();
    if (std::exchange(rendering.jump, Jump::kNone) == Jump::kBreak) return;
  }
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
    return [statements](Rendering& rendering) {
      for (const Statement& statement : statements) {
        if (rendering.jump == Jump::kNone) statement(rendering);
      }
      check_size(rendering.text.size());
    };
  }

 private:
  Statement statement() {
    if (lexer_.peek().kind == Lexeme::Kind::kText)
      return [text = lexer_.take().text](Rendering& rendering) { rendering.text += text; };
    if (lexer_.accept("{{")) {
      return [value = expression_until("}}")](Rendering& rendering) {
        rendering.text += text_of(value(rendering.scopes));
      };
    }
    lexer_.expect("{%");
    if (lexer_.accept("if")) return branch();
    if (lexer_.accept("for")) return loop();
    if (lexer_.accept("set")) return assignment();
    if (lexer_.accept("generation")) {  // marks a response; we find those in any template
      lexer_.expect("%}");
      return block_until("endgeneration");
    }
    if (!lexer_.sees("break") && !lexer_.sees("continue")) lexer_.refuse_next();
    const Jump jump = lexer_.take().text == "break" ? Jump::kBreak : Jump::kContinue;
    lexer_.expect("%}");
    return [jump](Rendering& rendering) { rendering.jump = jump; };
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

  Statement branch() {
    std::vector<std::pair<Expression, Statement>> cases;
    do {
      Expression condition = expression_until("%}");
      cases.emplace_back(std::move(condition), block({"elif", "else", "endif"}));
    } while (lexer_.accept("elif"));
    const bool has_else = lexer_.take().text == "else";
    lexer_.expect("%}");
    if (has_else) cases.emplace_back([](Scopes&) -> Value { return true; }, block_until("endif"));
    return [cases](Rendering& rendering) {
      for (const auto& [condition, body] : cases) {
        if (is_true(condition(rendering.scopes))) return body(rendering);
      }
    };
  }

  Statement loop() {
    std::vector<std::string> names{lexer_.take_name()};
    while (lexer_.accept(",")) names.push_back(lexer_.take_name());
    lexer_.expect("in");
    const Expression items = parse_expression(lexer_, /*conditional=*/false);
    const Expression condition = lexer_.accept("if") ? parse_expression(lexer_) : Expression();
    lexer_.expect("%}");
    return [=, body = block_until("endfor")](Rendering& rendering) {
      Scopes& scopes = rendering.scopes;
      Values kept;
      for (const Value& item : items_of(items(scopes))) {
        count_iteration(rendering);
        scopes.frames.push_back(frame_of(names, item));
        if (!condition || is_true(condition(scopes))) kept.push_back(item);
        scopes.frames.pop_back();
      }
      run_loop(rendering, names, kept, body);
    };
  }

  // A plain variable ends with its turn of a loop. A namespace's field outlives it.
  Statement assignment() {
    const std::string name = lexer_.take_name();
    const std::string field = lexer_.accept(".") ? lexer_.take_name() : "";
    lexer_.expect("=");
    return [name, field, expression = expression_until("%}")](Rendering& rendering) {
      Value value = expression(rendering.scopes);
      checked_size(value);
      Value* owner = field.empty() ? &rendering.scopes.frames.back() : rendering.scopes.find(name);
      if (owner == nullptr) throw std::invalid_argument(name + " is no namespace");
      (*owner)[field.empty() ? name : field] = std::move(value);
    };
  }

  Lexer lexer_;
  int depth_ = 0;
};

template <class Work>
auto with_plain_errors(Work work) {
  try {
    return work();
  } catch (const Value::exception& error) {
    throw std::invalid_argument(data::cause_of(error));
  } catch (const std::out_of_range&) {
    throw std::invalid_argument("a filter lacks an argument");
  }
}

}  // namespace

Template::Template(std::string_view source)
    : body_(with_plain_errors([&] { return StatementParser(source).block({}); })) {}

std::string Template::render(const Value& variables) const {
  Rendering rendering{.scopes = {Values(1, variables)}};
  with_plain_errors([&] { body_(rendering); });
  return std::move(rendering.text);
}

}  // namespace trainyard::jinja
