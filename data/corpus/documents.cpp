#include "data/corpus/documents.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "data/corpus/text_file.h"

namespace trainyard::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxRecordMiB = 256;

std::string lower_extension(const fs::path& file) {
  std::string extension = file.extension();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  return extension;
}

void read_line_documents(const TextFile& file, DocumentCutter& cutter) {
  file.read_lines([&](const LinePart& part) {
    cutter.append(part.text);
    if (part.ends_line) cutter.end_document();
  });
}

void read_paragraphs(const TextFile& file, DocumentCutter& cutter) {
  std::string undecided;  // the line break and indentation before a line that may yet be blank
  bool line_has_text = false;
  file.read_lines([&](const LinePart& part) {
    undecided += part.text;
    line_has_text = line_has_text || !is_blank(part.text);
    if (line_has_text) cutter.append(std::exchange(undecided, {}));
    if (!part.ends_line) return;
    if (!line_has_text) cutter.end_document();
    undecided = std::exchange(line_has_text, false) ? "\n" : "";
  });
}

std::string parse_failure(const nlohmann::json::exception& error) {
  const std::string_view message = error.what();
  const std::size_t begin = message.find(" - ");
  if (begin == std::string_view::npos) return "a number is out of range";
  return std::string(message.substr(begin + 3, message.find("; last read") - begin - 3));
}

std::string text_of_record(const TextFile& file, std::int64_t line, const std::string& record,
                           const std::string& field) {
  constexpr std::string_view kRule = "JSON Lines holds one whole object on each line";
  if (record[record.find_first_not_of(" \t")] == '[')
    file.refuse(line, fmt::format("found a JSON array; {}", kRule));
  nlohmann::json fields;
  try {
    fields = nlohmann::json::parse(record);
  } catch (const nlohmann::json::exception& error) {
    file.refuse(line, fmt::format("not valid JSON ({}); {}", parse_failure(error), kRule));
  }
  if (!fields.is_object())
    file.refuse(line, fmt::format("found a JSON {}; {}", fields.type_name(), kRule));
  const auto text = fields.find(field);
  if (text == fields.end()) {
    std::vector<std::string> names;
    for (const auto& [name, value] : fields.items()) names.push_back(name);
    file.refuse(
        line, fmt::format("no field \"{}\"; mend the record, or set data.text_field to one of: {}",
                          field, fmt::join(names, ", ")));
  }
  if (!text->is_string()) {
    file.refuse(line, fmt::format("the field \"{}\" must be a string, but is of type {}; mend or "
                                  "remove the record",
                                  field, text->type_name()));
  }
  return std::move(text->get_ref<std::string&>());
}

void read_json_lines(const TextFile& file, const std::string& field, DocumentCutter& cutter) {
  std::string record;
  file.read_lines([&](const LinePart& part) {
    record += part.text;
    if (record.size() > kMaxRecordMiB << 20U) {
      file.refuse(part.line, fmt::format("the record is over {} MiB; split it", kMaxRecordMiB));
    }
    if (!part.ends_line) return;
    if (!is_blank(record)) cutter.append(text_of_record(file, part.line, record, field));
    cutter.end_document();
    record.clear();
  });
}

}  // namespace

Format format_of(const fs::path& file, const ReadOptions& options) {
  if (options.format) return *options.format;
  std::string extension = lower_extension(file);
  if (extension == ".gz" || extension == ".zst") extension = lower_extension(file.stem());
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json")
    return Format::kJsonLines;
  if (extension == ".csv" || extension == ".tsv" || extension == ".parquet") {
    throw std::invalid_argument(
        fmt::format("{}: tables are not read; convert it to JSON Lines, or set data.format = "
                    "\"text\" to train on it as it is",
                    file.string()));
  }
  return Format::kText;
}

void read_documents(const fs::path& file, const ReadOptions& options, const PieceSink& sink) {
  const TextFile text(file, options.replace_invalid_utf8);
  DocumentCutter cutter(sink);
  if (format_of(file, options) == Format::kJsonLines) {
    read_json_lines(text, options.text_field, cutter);
  } else if (options.unit == DocumentUnit::kLine) {
    read_line_documents(text, cutter);
  } else if (options.unit == DocumentUnit::kParagraph) {
    read_paragraphs(text, cutter);
  } else {
    text.read_blocks([&](std::string_view block) { cutter.append(block); });
  }
  cutter.end_document();
}

}  // namespace trainyard::data
