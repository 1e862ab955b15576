#pragma once

#include <stdexcept>

#include "data/tokenizer/tokenizer.h"
#include "models/formats/adapter_config.h"

// From an adapter to the model that it was trained on.
namespace trainyard {

struct MissingBase : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// The folder with all that lies beneath it. A base that is gone or has changed throws MissingBase.
// `also_try` is a MODEL where the base may have moved to.
models::ModelFiles find_files(const std::filesystem::path& folder,
                              const std::filesystem::path& also_try = {});

// Where its base is looked for: paths and hub names. It reads no more of the adapter than that.
std::vector<std::filesystem::path> places_of_base(const std::filesystem::path& adapter);

// That of the topmost folder that has one.
data::Tokenizer load_tokenizer(const models::ModelFiles& files);
// The same, without looking for the base if the folder has a tokenizer of its own.
data::Tokenizer find_tokenizer(const std::filesystem::path& folder);

// What an adapter that is trained on these files records of them.
models::AdapterBase describe_base(const models::ModelFiles& files, bool nf4);

}  // namespace trainyard
