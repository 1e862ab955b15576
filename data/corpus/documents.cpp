#include "data/corpus/documents.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <stdexcept>
#include <utility>

#include "data/corpus/records.h"

namespace trainyard::data {
namespace {

namespace fs = std::filesystem;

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
    undecided.clear();
    if (std::exchange(line_has_text, false)) undecided += '\n';
  });
}

void read_json(const TextFile& file, const ReadOptions& options, const PieceSink& sink) {
  DocumentCutter cutter(sink);
  read_records(file, [&](const Record& record) {
    if (options.examples) {
      const Example example = options.examples->read(record);
      std::string text;
      for (const Message& message : example.messages) text += message.content + "\n";
      sink({.text = text, .example = &example});
    } else {
      cutter.append(record.text(options.text_field, options.text_field_setting));
      cutter.end_document();
    }
  });
}

}  // namespace

DocumentUnit document_unit(std::string_view name) {
  if (name == "line") return DocumentUnit::kLine;
  return name == "paragraph" ? DocumentUnit::kParagraph : DocumentUnit::kFile;
}

Format format_of(const fs::path& file, const ReadOptions& options) {
  if (options.format) return *options.format;
  std::string extension = lower_extension(file);
  if (extension == ".gz" || extension == ".zst") extension = lower_extension(file.stem());
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json")
    return Format::kJsonLines;
  if (extension == ".csv" || extension == ".tsv" || extension == ".parquet") {
    throw std::invalid_argument(
        fmt::format("{}: tables are not read; convert it to JSON Lines. To train on it as it is, "
                    "set data.format = \"text\"",
                    file.string()));
  }
  return Format::kText;
}

void read_documents(const fs::path& file, const ReadOptions& options, const PieceSink& sink) {
  const TextFile text(file, options.replace_invalid_utf8);
  DocumentCutter cutter(sink);
  if (format_of(file, options) == Format::kJsonLines) {
    read_json(text, options, sink);
  } else if (options.examples) {
    text.refuse(1,
                "is read as plain text, but tuning needs JSON records; if it holds them, set "
                "data.format = \"jsonl\"");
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
