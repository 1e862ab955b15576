#include "data/chat/dialect.h"

#include <fmt/format.h>

#include <stdexcept>

#include "data/text/json_text.h"

namespace trainyard::data {
namespace {

constexpr const char* kArgument = "Aberdeen";

// Empty unless the template prints the call with its argument.
std::string render_call(const ChatTemplate& chat, const RecordJson& content,
                        const RecordJson& arguments) {
  Example probe = chat.start_of_probe();
  const RecordJson call{{"id", "a1b2c3d4e"},
                        {"type", "function"},
                        {"function", {{"name", "next_train"}, {"arguments", arguments}}}};
  probe.messages.push_back(
      {{"role", kAssistant}, {"content", content}, {"tool_calls", RecordJson::array({call})}});
  try {
    std::string text = chat.render(probe, /*awaits_response=*/false).bytes;
    return text.find(kArgument) == std::string::npos ? "" : text;
  } catch (const std::invalid_argument&) {
    return "";
  }
}

}  // namespace

Dialect::Dialect(const ChatTemplate& chat) : chat_(chat) {
  const RecordJson object{{"to", kArgument}};
  const auto either_content = [&](const RecordJson& arguments) {
    return render_call(chat, "", arguments) + render_call(chat, nullptr, arguments);
  };
  const std::string with_text = either_content(object.dump());
  takes_object_arguments_ = !either_content(object).empty() || with_text.empty();
  takes_text_arguments_ = !with_text.empty();
  quotes_text_arguments_ = with_text.find(R"(\"to\")") != std::string::npos;

  const RecordJson arguments = takes_object_arguments_ ? object : RecordJson(object.dump());
  const std::string with_null = render_call(chat, nullptr, arguments);
  const auto has_none = [](const std::string& text) {
    return text.find("None") != std::string::npos;
  };
  takes_null_content_ =
      !with_null.empty() && (!has_none(with_null) || has_none(render_call(chat, "", arguments)));
}

void Dialect::adapt_role(RecordJson& role) const {
  if (role == "user" || role == kAssistant || role == "system" || role == "tool" ||
      chat_.mentions(role))
    return;
  if (role != "developer" && role != "ipython") {
    throw std::invalid_argument(fmt::format(
        "neither the usual aliases nor the chat template know the role {}; rename it to system, "
        "user, assistant or tool",
        role.dump()));
  }
  role = role == "developer" ? "system" : "tool";
}

void Dialect::adapt_arguments(RecordJson& arguments, Example& example) const {
  if (!arguments.is_string()) {
    if (!takes_object_arguments_) arguments = arguments.dump();
  } else if (!takes_text_arguments_) {
    try {
      arguments = parse_ordered_json(arguments.get<std::string>());
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(
          fmt::format("the text of a call's arguments is {}", error.what()));
    }
  } else if (quotes_text_arguments_) {
    example.warnings.emplace_back(
        "a call's arguments are JSON text, which the chat template quotes once more; write them as "
        "an object");
  }
}

void Dialect::adapt(Example& example) const {
  for (RecordJson& message : example.messages) {
    adapt_role(message["role"]);
    if (!message.contains("tool_calls")) continue;
    if (message["content"].is_null() && !takes_null_content_) message["content"] = "";
    for (RecordJson& call : message["tool_calls"]) {
      if (call.contains("function") && call["function"].contains("arguments"))
        adapt_arguments(call["function"]["arguments"], example);
    }
  }
}

}  // namespace trainyard::data
