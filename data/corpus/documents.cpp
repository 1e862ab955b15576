#include "data/corpus/documents.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace trainyard::data {
namespace {

namespace fs = std::filesystem;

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
    line_has_text = line_has_text || !is_blank(part.text) || undecided.size() > kPieceBytes;
    if (line_has_text) cutter.append(std::exchange(undecided, {}));
    if (!part.ends_line) return;
    if (!line_has_text) cutter.end_document();
    undecided.clear();
    if (std::exchange(line_has_text, false)) undecided += '\n';
  });
}

// False if the record has no text.
bool read_record(const Record& record, const ReadOptions& options, const PieceSink& sink) {
  if (options.examples) {
    const Example example = options.examples->read(record);
    std::string text;
    for (const Message& message : example.messages) text += message.content + "\n";
    sink({.text = text, .example = &example});
    return true;
  }
  const std::string& name = record.name_of(options.text_field);
  if (record.field(name, options.text_field.setting).is_null()) return false;
  const std::string& text = record.text(name, options.text_field.setting);
  if (is_blank(text)) return false;
  DocumentCutter cutter(sink);
  cutter.append(text);
  cutter.end_document();
  return true;
}

void read_record_documents(const TextFile& file, Format format, const ReadOptions& options,
                           const PieceSink& sink, Omissions& omissions) {
  const auto skip = [&](const BadRecord& bad) {
    if (!options.skips_bad_records) {
      throw BadRecord(
          bad.what() +
          std::string(options.decoding.has_settings
                          ? R"(. To go on without such records, set data.bad_records = "skip")"
                          : ""));
    }
    ++omissions.bad_records;
    omissions.note(bad.what());
  };
  const auto take = [&](const Record& record) {
    try {
      if (!read_record(record, options, sink)) ++omissions.empty_records;
    } catch (const BadRecord& bad) {
      skip(bad);
    }
  };
  const WantedFields wanted =
      options.examples ? options.examples->wanted() : WantedFields{options.text_field};
  read_records(file, {format, wanted, options.quoted_cells},
               {take, skip, [&](const std::string& text) { omissions.note(text); }});
}

void refuse_records_named_as_text(const TextFile& file, const ReadOptions& options) {
  const std::string start = first_decompressed(file.path());
  const std::string line = start.substr(0, start.find('\n'));
  const auto is_key = [&](const std::string& name) {
    return line.find(fmt::format("\"{}\":", name)) != std::string::npos;
  };
  if (!line.starts_with("{\"") || std::ranges::none_of(options.text_field.names, is_key)) return;
  file.refuse(
      1,
      fmt::format(
          "holds JSON records, but is named like plain text; give it a name that ends in .jsonl{}",
          options.decoding.has_settings ? R"(, or set data.format to "jsonl" or "text")" : ""));
}

}  // namespace

DocumentUnit document_unit(std::string_view name) {
  if (name == "line") return DocumentUnit::kLine;
  return name == "paragraph" ? DocumentUnit::kParagraph : DocumentUnit::kFile;
}

void Omissions::note(const std::string& text) {
  constexpr std::size_t kMostNotes = 5;
  if (notes.size() < kMostNotes) notes.push_back(text);
}

void read_documents(const fs::path& file, const ReadOptions& options, const PieceSink& sink,
                    Omissions& omissions) {
  const TextFile text(file, options.decoding);
  const Format format = options.format_for(file);
  if (format != Format::kText) return read_record_documents(text, format, options, sink, omissions);
  if (!options.format && !options.examples) refuse_records_named_as_text(text, options);
  DocumentCutter cutter(sink);
  if (options.examples) {
    text.refuse(
        1,
        "is read as plain text, but fine-tuning needs records; if it holds them, set data.format");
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
