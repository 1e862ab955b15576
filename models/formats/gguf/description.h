#pragma once

#include <string>
#include <vector>

#include "data/tokenizer/tokenizer.h"
#include "models/formats/gguf/file.h"
#include "models/formats/model_config.h"

// A model in llama.cpp's terms. What llama.cpp would compute or split in another way than we do
// throws std::invalid_argument, unless it differs only in a case that a caveat can name.
namespace trainyard::models::gguf {

struct Description {
  Metadata metadata;
  std::vector<std::string> caveats;  // for the user
};

void describe_architecture(const ModelSpec& spec, Description& description);
// With one token for each embedding.
void describe_tokenizer(const data::Tokenizer& tokenizer, std::int64_t embeddings,
                        Description& description);

// With all adapters merged.
void write_model(const std::filesystem::path& file, const ModelFiles& files,
                 const Description& description, Type type, const std::string& source);

}  // namespace trainyard::models::gguf
