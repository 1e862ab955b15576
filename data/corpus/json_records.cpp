#include "data/corpus/json_records.h"

#include <fmt/format.h>

#include <utility>

#include "data/corpus/pieces.h"
#include "data/text/json_text.h"
#include "data/text/record_parser.h"
#include "data/text/regex.h"
#include "data/text/white_space.h"

namespace trainyard::data {
namespace {

constexpr std::string_view kJsonRule =
    "the file must hold one whole object on each line, or be one array of objects";

// Half of a UTF-16 pair, as Python writes it for a text that was cut inside an emoji.
std::string without_lone_surrogates(std::string_view json) {
  static const Regex escape(
      R"((?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\ud[89a-f][0-9a-f]{2}|\\\\)");
  constexpr std::size_t kOneEscape = 6;
  std::string result(json);
  escape.for_each_match(json, [&](std::string_view found, std::string_view /*before*/) {
    if (found.size() == kOneEscape)
      result.replace(found.data() - json.data(), kOneEscape, "\\ufffd");
  });
  return result;
}

class JsonSplitter {
 public:
  JsonSplitter(const TextFile& file, const RecordSink& sink) : file_(file), sink_(sink) {}

  void take(const LinePart& part) {
    if (layout_ == Layout::kUnknown && !is_blank(part.text)) {
      const std::string_view start = trim(part.text);
      layout_ = start == "{" && part.ends_line ? Layout::kObjects : Layout::kLines;
      if (start.starts_with('[')) layout_ = Layout::kArray;
    }
    if (layout_ == Layout::kArray) {
      for (const char byte : part.text) take_from_array(byte, part.line);
      if (part.ends_line) take_from_array('\n', part.line);
    } else if (layout_ != Layout::kUnknown) {
      if (waiting_.empty()) first_line_ = part.line;
      waiting_ += part.text;
    }
    if (waiting_.size() > kMaxRecordMiB << 20U)
      file_.refuse(first_line_, fmt::format("the record is over {} MiB; split it", kMaxRecordMiB));
    if (layout_ == Layout::kObjects) {
      for (const char byte : part.text) nesting_.take(byte);
    }
    if (!part.ends_line || layout_ == Layout::kArray) return;
    if (nesting_.depth() > 0) {
      waiting_ += '\n';
    } else {
      pass_on();
    }
  }

  void finish() const {
    if (nesting_.depth() == 0 && (layout_ != Layout::kArray || closed_)) return;
    file_.refuse(first_line_, fmt::format("the JSON {} is not closed; is the file cut short?",
                                          layout_ == Layout::kArray ? "array" : "object"));
  }

 private:
  enum class Layout : std::uint8_t { kUnknown, kLines, kArray, kObjects };

  void take_from_array(char byte, std::int64_t line) {
    const bool blank = byte == ' ' || byte == '\t' || byte == '\n';
    const int depth = nesting_.depth();
    if (depth == 0 && !blank && (closed_ || byte != '['))
      file_.refuse(line, fmt::format("there is more after the JSON array; {}", kJsonRule));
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
    if (waiting_.starts_with(kByteOrderMark))  // where files were joined
      waiting_.erase(0, kByteOrderMark.size());
    if (is_blank(waiting_)) return waiting_.clear();
    Record record{.origin = fmt::format("{}:{}", file_.path().string(), first_line_)};
    if (file_.decoding().replaces_invalid) waiting_ = without_lone_surrogates(waiting_);
    std::string problem;
    try {
      record.fields = parser_.parse(waiting_);
      if (!record.fields.is_object())
        problem = fmt::format("found a JSON {}", record.fields.type_name());
    } catch (const std::invalid_argument& error) {
      problem = error.what();
    }
    waiting_.clear();
    if (problem.empty()) return sink_.take(std::move(record));
    const bool can_replace =
        problem.find("surrogate") != std::string::npos && file_.decoding().has_settings;
    sink_.skip(
        BadRecord(fmt::format("{}: {}; {}", record.origin, problem,
                              can_replace ? R"(set data.invalid_utf8 = "replace")" : kJsonRule)));
  }

  const TextFile& file_;
  const RecordSink& sink_;
  RecordParser parser_;
  std::string waiting_;
  std::int64_t first_line_ = 1;
  JsonNesting nesting_;
  Layout layout_ = Layout::kUnknown;
  bool closed_ = false;
};

}  // namespace

void read_json_records(const TextFile& file, const RecordSink& sink) {
  JsonSplitter splitter(file, sink);
  file.read_lines([&](const LinePart& part) { splitter.take(part); });
  splitter.finish();
}

}  // namespace trainyard::data
