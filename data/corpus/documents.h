#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "data/corpus/examples.h"
#include "data/corpus/pieces.h"

namespace trainyard::data {

enum class Format : std::uint8_t { kText, kJsonLines };
enum class DocumentUnit : std::uint8_t { kFile, kLine, kParagraph };

// From "file", "line" or "paragraph".
DocumentUnit document_unit(std::string_view name);

struct ReadOptions {
  std::optional<Format> format;  // none: by each file's name
  DocumentUnit unit = DocumentUnit::kFile;
  std::string text_field = "text";
  std::string text_field_setting = "data.text_field";  // for messages
  bool replace_invalid_utf8 = false;
  std::optional<ExampleFormat> examples;  // in place of text_field
};

Format format_of(const std::filesystem::path& file, const ReadOptions& options);

// What is wrong with the file throws std::invalid_argument, with its line.
void read_documents(const std::filesystem::path& file, const ReadOptions& options,
                    const PieceSink& sink);

}  // namespace trainyard::data
