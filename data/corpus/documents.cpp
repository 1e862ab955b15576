#include "data/corpus/documents.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "data/corpus/odd_files.h"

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
bool read_record(Record&& record, const ReadOptions& options, const PieceSink& sink,
                 Omissions& omissions) {
  if (options.examples) {
    Example example = options.examples->read(record, omissions.lacking);
    record.fields = nullptr;  // a large example is in memory once less
    sink({.text = example.text(), .example = &example});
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

// Skipping helps only if some record is good. So if the first are bad, it reads on to find out.
class RecordFaults {
 public:
  RecordFaults(const ReadOptions& options, Omissions& omissions)
      : options_(options), omissions_(omissions) {}

  void add_bad(const BadRecord& bad) {
    constexpr int kMostToTry = 1000;
    if (options_.skips_bad_records) {
      ++omissions_.bad_records;
      omissions_.note(bad.what());
      return;
    }
    if (!first_) first_ = bad.what();
    if (has_good_ || ++tried_ == kMostToTry) finish();
  }
  void add_good() {
    has_good_ = true;
    finish();
  }
  void finish() const {
    if (!first_) return;
    throw std::invalid_argument(
        *first_ + std::string(has_good_ && options_.decoding.has_settings ? kAdviceToSkip : ""));
  }

 private:
  const ReadOptions& options_;
  Omissions& omissions_;
  std::optional<std::string> first_;
  bool has_good_ = false;
  int tried_ = 0;
};

void read_record_documents(const TextFile& file, Format format, const ReadOptions& options,
                           const PieceSink& sink, Omissions& omissions) {
  RecordFaults faults(options, omissions);
  const PieceSink if_all_are_good = [&](const Piece& piece) {
    faults.add_good();
    sink(piece);
  };
  const auto take = [&](Record&& record) {
    try {
      if (!read_record(std::move(record), options, if_all_are_good, omissions))
        ++omissions.empty_records;
    } catch (const BadRecord& bad) {
      faults.add_bad(bad);
    }
  };
  const WantedFields wanted =
      options.examples ? options.examples->wanted() : WantedFields{options.text_field};
  try {
    read_records(file, {format, wanted, options.quoted_cells},
                 {take, [&](const BadRecord& bad) { faults.add_bad(bad); },
                  [&](const std::string& text) { omissions.note(text); },
                  [&] { ++omissions.repeated_headers; }});
  } catch (const std::invalid_argument&) {
    faults.finish();  // the earlier fault
    throw;
  }
  faults.finish();
}

void refuse_records_named_as_text(const TextFile& file, const ReadOptions& options) {
  const std::string start = first_decompressed(file.location());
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

void read_file_documents(const TextFile& text, const ReadOptions& options, const PieceSink& sink,
                         Omissions& omissions) {
  const Format format = options.format_for(text);
  if (format != Format::kText) return read_record_documents(text, format, options, sink, omissions);
  if (!options.format && !options.examples) {
    refuse_records_named_as_text(text, options);
    if (looks_like_table(text)) {
      omissions.note(
          text.path().string() +
          R"(: looks like a table with tabs, but is read as plain text; set data.format to "tsv", or to "text" to end this warning)");
    }
  }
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

}  // namespace

DocumentUnit document_unit(std::string_view name) {
  if (name == "line") return DocumentUnit::kLine;
  return name == "paragraph" ? DocumentUnit::kParagraph : DocumentUnit::kFile;
}

void Omissions::note(const std::string& text) {
  constexpr std::size_t kMostNotes = 5;
  if (notes.size() < kMostNotes) notes.push_back(text);
}

void check_no_field_is_lacking(const Omissions& omissions) {
  for (const auto& [name, error] : omissions.lacking) {
    if (!error.empty()) throw std::invalid_argument(error);
  }
}

void read_documents(const fs::path& file, const ReadOptions& options, const PieceSink& sink,
                    Omissions& omissions) {
  const TextFile whole(file, options.decoding);
  if (!is_named_as_archive(file)) return read_file_documents(whole, options, sink, omissions);
  for_each_member(whole, [&](const TextFile& member) {
    const Format format = options.format_for(member);
    const bool is_unreadable =
        format == Format::kText &&
        (options.examples || (!is_named_for_reading(member.path()) && member.is_binary()));
    if (format == Format::kArchive) {
      omissions.note(member.path().string() +
                     ": is skipped, as it is an archive inside an archive; unpack the outer one");
    } else if (is_unreadable) {
      omissions.note(fmt::format("{}: is skipped, as it holds no {}", member.path().string(),
                                 options.examples ? "records" : "text"));
    } else {
      read_file_documents(member, options, sink, omissions);
    }
  });
}

}  // namespace trainyard::data
