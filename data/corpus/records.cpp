#include "data/corpus/records.h"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "data/corpus/pieces.h"
#include "data/text/json_text.h"

namespace trainyard::data {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kMaxRecordMiB = 256;

const Json* find(const Json& value, const std::string& name) {
  if (value.contains(name)) return &value[name];
  for (std::size_t index = 0; value.is_array() && index < value.size(); ++index) {
    if (std::to_string(index) == name) return &value[index];
  }
  const std::size_t dot = name.rfind('.');
  const Json* parent = dot == std::string::npos ? nullptr : find(value, name.substr(0, dot));
  return parent == nullptr ? nullptr : find(*parent, name.substr(dot + 1));
}

class RecordSplitter {
 public:
  RecordSplitter(const TextFile& file, const std::function<void(Record&&)>& sink)
      : file_(file), sink_(sink) {}

  void take(const LinePart& part) {
    if (!started_ && !is_blank(part.text)) {
      started_ = true;
      in_array_ = part.text[part.text.find_first_not_of(" \t")] == '[';
    }
    if (in_array_) {
      for (const char byte : part.text) take_from_array(byte, part.line);
      if (part.ends_line) take_from_array('\n', part.line);
    } else {
      first_line_ = part.line;
      waiting_ += part.text;
    }
    if (waiting_.size() > kMaxRecordMiB << 20U)
      file_.refuse(first_line_, fmt::format("the record is over {} MiB; split it", kMaxRecordMiB));
    if (!in_array_ && part.ends_line) pass_on();
  }

  void finish() const {
    if (in_array_ && !closed_)
      file_.refuse(first_line_, "the JSON array is not closed; is the file cut short?");
  }

 private:
  void take_from_array(char byte, std::int64_t line) {
    const bool blank = is_blank({&byte, 1});
    if (closed_ && !blank) file_.refuse(line, "there is more after the JSON array; " + rule());
    const int depth = nesting_.depth();
    nesting_.take(byte);
    if (depth == 0 || (blank && waiting_.empty())) return;
    closed_ = nesting_.depth() == 0;
    if (closed_ || (depth == 1 && byte == ',' && !nesting_.in_string())) {
      pass_on();
    } else {
      if (waiting_.empty()) first_line_ = line;
      waiting_ += byte;
    }
  }

  void pass_on() {
    const std::string text = std::exchange(waiting_, {});
    if (is_blank(text)) return;
    Record record{.origin = fmt::format("{}:{}", file_.path().string(), first_line_)};
    try {
      record.fields = parse_json(text);
    } catch (const std::invalid_argument& error) {
      record.refuse(fmt::format("{}; {}", error.what(), rule()));
    }
    if (!record.fields.is_object())
      record.refuse(fmt::format("found a JSON {}; {}", record.fields.type_name(), rule()));
    sink_(std::move(record));
  }

  static std::string rule() {
    return "the file must hold one whole object on each line, or be one array of objects";
  }

  const TextFile& file_;
  const std::function<void(Record&&)>& sink_;
  std::string waiting_;
  std::int64_t first_line_ = 1;
  JsonNesting nesting_;
  bool started_ = false;
  bool in_array_ = false;
  bool closed_ = false;
};

}  // namespace

const Json& Record::field(const std::string& name, std::string_view setting) const {
  if (const Json* found = find(fields, name)) return *found;
  std::vector<std::string> names;
  for (const auto& [known, value] : fields.items()) names.push_back(known);
  const char* other_way =
      setting == "data.text_field"
          ? ". To tune, set data.prompt and data.response, or data.messages_field"
          : "";
  refuse(fmt::format("no field \"{}\"; mend the record, or make {} name one of: {}{}", name,
                     setting, fmt::join(names, ", "), other_way));
}

const std::string& Record::text(const std::string& name, std::string_view setting) const {
  const Json& value = field(name, setting);
  if (value.is_string()) return value.get_ref<const std::string&>();
  refuse(
      fmt::format("the field \"{}\" must be a string, but is of type {}; mend or remove the record",
                  name, value.type_name()));
}

void Record::refuse(std::string_view problem) const {
  throw std::invalid_argument(fmt::format("{}: {}", origin, problem));
}

void read_records(const TextFile& file, const std::function<void(Record&&)>& sink) {
  RecordSplitter splitter(file, sink);
  file.read_lines([&](const LinePart& part) { splitter.take(part); });
  splitter.finish();
}

}  // namespace trainyard::data
