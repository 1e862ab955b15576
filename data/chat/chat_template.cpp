#include "data/chat/chat_template.h"

#include <array>
#include <ctime>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "data/chat/jinja/template.h"
#include "data/text/regex.h"

namespace trainyard::data {
namespace {

using jinja::Value;

template <class Work>
auto blaming_template(Work work) {
  try {
    return work();
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(std::string("the chat template: ") + error.what());
  }
}

// Quoted as in JSON, so that the user's text stays text.
std::string printing(const FieldTemplate& format) {
  std::string tags;
  bool is_filled = false;
  for (const FieldTemplate::Part& part : format.parts()) {
    if (!part.is_field) {
      tags += "{{ " + RecordJson(part.text).dump() + " }}";
    } else if (!std::exchange(is_filled, true)) {
      tags += "{{ message.content }}";
    }
  }
  return tags;
}

std::string opening(bool adds_bos) { return adds_bos ? "{{ bos_token }}" : ""; }

// Each string inside gets a copy of the mark.
Value value_of(const RecordJson& json, jinja::Mark mark) {
  if (json.is_string()) {
    mark.end = json.get_ref<const std::string&>().size();
    return jinja::Text{json.get<std::string>(), {mark}};
  }
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer() && json <= INT64_MAX) return json.get<std::int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_null()) return nullptr;
  jinja::Values items;
  jinja::Fields fields;
  const bool numbers_items = json.is_array() && mark.item < 0;
  for (const auto& [key, item] : json.items()) {
    if (numbers_items) ++mark.item;
    (json.is_array() ? items.emplace_back() : fields.emplace_back(key, Value()).second) =
        value_of(item, mark);
  }
  return json.is_array() ? Value(std::move(items)) : Value(std::move(fields));
}

// A role is printed in the header, which is not the message's own text.
jinja::Fields fields_of(const RecordJson& object, int message) {
  jinja::Fields fields;
  for (const auto& [key, value] : object.items()) {
    const jinja::Mark mark{.message = message, .field = static_cast<int>(fields.size())};
    fields.emplace_back(key, key == "role" && value.is_string() ? Value(value.get<std::string>())
                                                                : value_of(value, mark));
  }
  return fields;
}

Value date_function(std::time_t time, std::tm* (*split)(const std::time_t*, std::tm*)) {
  return Value::of_function([=](jinja::Scopes&, const jinja::Arguments& given) {
    std::tm parts{};
    std::array<char, 256> text{};
    const std::string format = string_of(given.get(0, "format")).bytes;
    return std::string(
        text.data(), std::strftime(text.data(), text.size(), format.c_str(), split(&time, &parts)));
  });
}

}  // namespace

std::map<std::string, std::string> special_tokens_of(const Tokenizer& tokenizer) {
  const Conventions& conventions = tokenizer.conventions();
  std::map<std::string, std::string> tokens{{"bos_token", tokenizer.name_of(conventions.begin)},
                                            {"eos_token", tokenizer.name_of(conventions.end)}};
  if (conventions.padding) tokens["pad_token"] = tokenizer.name_of(*conventions.padding);
  const RecordJson settings =
      RecordJson::parse(conventions.other_settings.empty() ? "{}" : conventions.other_settings);
  for (const auto& [key, value] : settings.items()) {
    const RecordJson& name = value.contains("content") ? value["content"] : value;
    if (key.ends_with("_token") && name.is_string()) tokens.emplace(key, name);
    if (key == "bos_token" && name.is_null()) tokens.erase(key);
  }
  return tokens;
}

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer, bool knows_date)
    : source_(tokenizer.conventions().chat_template),
      template_(blaming_template([&] { return std::make_shared<const jinja::Template>(source_); })),
      special_tokens_(special_tokens_of(tokenizer)),
      knows_date_(knows_date) {}

bool ChatTemplate::mentions(const std::string& name) const {
  return Regex(R"((?s).*[.'"])" + Regex::escape(name) + R"((?!\w).*)").matches(source_);
}

jinja::Text ChatTemplate::render(const Example& chat, bool awaits_response) const {
  // 26 July 2024, which Llama 3's templates take when strftime_now is not defined.
  constexpr std::time_t kFixedDate = 1'721'952'000;
  return blaming_template([&] {
    jinja::Values messages;
    for (const RecordJson& message : chat.messages) {
      const auto index = static_cast<int>(messages.size());
      messages.emplace_back(fields_of(message, index), index);
    }
    const std::int64_t most_steps = 1'000'000 + (100 * std::ssize(messages));
    jinja::Fields variables{{"tools", nullptr}, {"documents", nullptr}};
    for (const auto& [name, token] : special_tokens_) variables.emplace_back(name, token);
    for (auto& [name, value] : fields_of(chat.variables, jinja::kNoMessage))
      assign(variables, name, std::move(value));
    assign(variables, "messages", std::move(messages));
    assign(variables, "add_generation_prompt", awaits_response);
    assign(variables, "strftime_now",
           knows_date_ ? date_function(std::time(nullptr), localtime_r)
                       : date_function(kFixedDate, gmtime_r));
    return template_->render({std::move(variables), most_steps});
  });
}

Example ChatTemplate::start_of_probe() const {
  Example probe;
  probe.add("user", "When?");
  try {
    std::ignore = render(probe, /*awaits_response=*/true);
  } catch (const std::invalid_argument&) {
    probe.variables["tools"] = RecordJson::parse(R"([{"type": "function", "function": {
        "name": "next_train", "description": "The time", "parameters": {"type": "object",
        "properties": {"to": {"type": "string", "description": "A town"}}, "required": ["to"]}}}])");
  }
  return probe;
}

std::string default_chat_template(bool adds_bos) {
  return opening(adds_bos) + R"({% for message in messages %})"
                             R"({{ '### ' + message.role | capitalize + ':\n' + message.content }})"
                             R"({{ eos_token if message.role == 'assistant' else '\n\n' }})"
                             R"({% endfor %})"
                             R"({% if add_generation_prompt %}{{ '### Assistant:\n' }}{% endif %})";
}

std::string chat_template_from(const FieldTemplate& prompt, const FieldTemplate& response,
                               bool adds_bos) {
  return opening(adds_bos) + "{% for message in messages %}{% if message.role == 'user' %}" +
         printing(prompt) + "{% elif message.role == 'assistant' %}" + printing(response) +
         "{{ eos_token }}{% else %}"
         "{{ raise_exception('the model was tuned without system messages; leave that one out') }}"
         "{% endif %}{% endfor %}";
}

}  // namespace trainyard::data
