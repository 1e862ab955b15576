#pragma once

#include <optional>

#include "pipeline/checkpoint/held_folder.h"
#include "pipeline/config/setting.h"
#include "pipeline/model_source/base_lookup.h"

namespace trainyard::models::gguf {
struct Description;
}

namespace trainyard {

// A model as one Hugging Face folder or GGUF file, with its adapters merged.
// Nothing is written before run().
class Export {
 public:
  // `model` comes from resolve_model(). The format and type are as the flags name them; without
  // a type, that of the model or its base.
  Export(const std::filesystem::path& model, const std::filesystem::path& out, std::string format,
         const std::optional<std::string>& type);

  [[nodiscard]] Json describe() const;

  // It replaces an earlier export, and nothing else.
  void run() const;

 private:
  [[noreturn]] void refuse(const std::string& problem) const;
  void check_place() const;
  void examine_folder();
  void examine_file();
  void write_folder() const;

  HeldFolder held_;
  models::ModelFiles files_;
  data::Tokenizer tokenizer_;
  models::StoredModel stored_;
  std::filesystem::path out_;
  std::string format_;
  std::string type_;
  std::shared_ptr<const models::gguf::Description> gguf_;  // in that format
  Json source_;                                            // all that decides the result
  std::string replaces_;                                   // the model of an earlier export
  bool is_up_to_date_ = false;
};

}  // namespace trainyard
