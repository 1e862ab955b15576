#pragma once

#include "data/corpus/documents.h"

// The usual layouts of fine-tuning data, which need no setting.
namespace trainyard::data {

struct Layout {
  std::string description;  // for the log
  ExampleFormat format;
  std::vector<std::string> unused_fields;
  bool has_text = false;         // the records have a text field too, which wins
  bool may_lack_prompt = false;  // one of the unused fields may hold it
};

struct LayoutHints {
  bool prompt_as_chat = false;  // plain strings become two messages
  bool may_hold_pairs = true;
};

// By the file's first records.
std::optional<Layout> recognize_layout(const std::filesystem::path& file,
                                       const ReadOptions& options, const LayoutHints& hints);

// TRL's data for KTO holds bad responses too, in the same layouts.
void refuse_if_undesirable(const Record& record);
// In whichever layout of chats it has, since files may differ.
Example read_any_layout(const Record& record);
WantedFields fields_of_layouts();

}  // namespace trainyard::data
