#include "data/chat/chat_template.h"

#include <stdexcept>
#include <utility>

#include "data/chat/jinja/template.h"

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
      tags += "{{ " + Value(part.text).dump() + " }}";
    } else if (!std::exchange(is_filled, true)) {
      tags += "{{ message.content }}";
    }
  }
  return tags;
}

std::string opening(bool adds_bos) { return adds_bos ? "{{ bos_token }}" : ""; }

}  // namespace

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer, bool knows_date)
    : template_(blaming_template([&] {
        return std::make_shared<const jinja::Template>(tokenizer.conventions().chat_template);
      })),
      begin_(tokenizer.name_of(tokenizer.conventions().begin)),
      end_(tokenizer.name_of(tokenizer.eos())),
      knows_date_(knows_date) {
  const Conventions& conventions = tokenizer.conventions();
  if (conventions.padding) padding_ = tokenizer.name_of(*conventions.padding);
  if (conventions.chat_template.find("unk_token") != std::string::npos)
    throw std::invalid_argument("the chat template: unk_token is not supported");
}

std::string ChatTemplate::render(std::span<const Message> messages, bool awaits_response) const {
  Value variables{{"messages", Value::array()}, {"add_generation_prompt", awaits_response},
                  {"bos_token", begin_},        {"eos_token", end_},
                  {"tools", nullptr},           {"documents", nullptr}};
  if (padding_) variables["pad_token"] = *padding_;
  if (knows_date_) variables["strftime_now"] = true;
  for (const Message& message : messages)
    variables["messages"].push_back({{"role", message.role}, {"content", message.content}});
  return blaming_template([&] { return template_->render(variables); });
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
