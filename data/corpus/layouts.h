#pragma once

#include "data/corpus/documents.h"

// The usual layouts of fine-tuning data, which need no setting.
namespace trainyard::data {

struct Layout {
  std::string description;  // for the log
  ExampleFormat format;
};

// By the file's first records. Empty if they have a text field, or no layout that is known.
std::optional<Layout> recognize_layout(const std::filesystem::path& file,
                                       const ReadOptions& options);

// In whichever layout of chats it has, since files may differ.
Example read_any_layout(const Record& record);
WantedFields fields_of_layouts();

}  // namespace trainyard::data
