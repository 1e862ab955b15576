#include "pipeline/generate/prompt_file.h"

#include <fmt/format.h>

#include "data/corpus/chat_records.h"
#include "data/corpus/documents.h"
#include "data/corpus/layout_fields.h"
#include "data/text/log_once.h"

namespace trainyard {
namespace {

class Reader {
 public:
  Reader(const PromptFile& file, const data::Tokenizer& tokenizer)
      : file_(file), tokenizer_(tokenizer) {}

  void read_lines() {
    if (file_.field_template)
      throw std::invalid_argument("--prompt: plain text has no fields to put into a template");
    std::vector<std::string> lines;
    data::Omissions omissions;
    const auto take = [&](const data::Piece& piece) {
      (piece.starts_document ? lines.emplace_back() : lines.back()) += piece.text;
    };
    data::read_documents(file_.path, {.unit = data::DocumentUnit::kLine}, take, omissions);
    if (!lines.empty() && lines[0].starts_with("{\"")) {
      throw std::invalid_argument(file_.path.string() +
                                  ": holds JSON, but would be read as plain text; give it a name "
                                  "that ends in .jsonl");
    }
    for (const std::string& line : lines) add_text(line);
  }

  void read_records(const data::TextFile& source) {
    data::WantedField usual{{"prompt"}, "a template in --prompt, such as '{question}',"};
    usual.names.insert(usual.names.end(), data::kChatFields.begin(), data::kChatFields.end());
    const data::FieldTemplate pattern = field_template();
    data::WantedFields wanted{usual, data::fields_beside_chats()};
    if (file_.field_template) pattern.add_fields_to(wanted = {}, "--prompt");
    const auto take = [&](const data::Record& record) {
      if (file_.field_template) {
        add_text(pattern.fill(record, "--prompt"));
      } else if (const std::string& field = record.name_of(usual);
                 field == "prompt" && !data::holds_messages(record, "prompt")) {
        if (record.field(field, usual.setting).is_null())
          record.refuse("the prompt is empty; fix or remove the record");
        add_text(data::FieldTemplate::Part{field, true}.fill(record, usual.setting), &record);
      } else {
        add_chat(data::read_unanswered_chat(record, field));
      }
    };
    data::read_records(source, {data::format_of(source), wanted},
                       {.take = take, .note = warn_once});
  }

  std::vector<PromptFile::Entry> entries;

 private:
  [[nodiscard]] data::FieldTemplate field_template() const {
    try {
      data::FieldTemplate pattern(file_.field_template.value_or("{prompt}"));
      if (pattern.has_field()) return pattern;
      throw std::invalid_argument("it needs a {field}");
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(
          fmt::format("--prompt: with --prompts this is a template, and {}", error.what()));
    }
  }

  Prompt encode(data::Example chat, const std::string& asked_by) {
    if (file_.system && chat.messages[0]["role"] != "system")
      chat.messages.insert(chat.messages.begin(), first_turn("", file_.system).messages[0]);
    if (!chat_template_) chat_template_ = require_chat_template(tokenizer_, asked_by);
    return chat_prompt(tokenizer_, *chat_template_, chat);
  }

  void add_text(const std::string& text, const data::Record* record = nullptr) {
    if (!file_.is_chat) {
      entries.push_back({text, text_prompt(tokenizer_, text)});
      return;
    }
    data::Example chat = first_turn(text);
    if (record != nullptr) data::add_fields_beside_chat(*record, chat);
    entries.push_back({text, encode(std::move(chat), "--chat")});
  }

  void add_chat(const data::Example& chat) {
    entries.push_back({data::RecordJson(chat.messages), encode(chat, chat.origin)});
  }

  const PromptFile& file_;
  const data::Tokenizer& tokenizer_;
  std::optional<data::ChatTemplate> chat_template_;
};

}  // namespace

std::vector<PromptFile::Entry> PromptFile::read(const data::Tokenizer& tokenizer) const {
  if (!std::filesystem::is_regular_file(path))
    throw std::invalid_argument(path.string() + ": is not a regular file; save the prompts in one");
  Reader reader(*this, tokenizer);
  const data::TextFile source(path);
  if (data::format_of(source) == data::Format::kText) {
    reader.read_lines();
  } else {
    reader.read_records(source);
  }
  if (reader.entries.empty()) throw std::invalid_argument(path.string() + ": holds no prompts");
  return std::move(reader.entries);
}

}  // namespace trainyard
