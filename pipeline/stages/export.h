#pragma once

#include <optional>

#include "pipeline/checkpoint/held_folder.h"
#include "pipeline/config/setting.h"
#include "pipeline/model_source/base_lookup.h"

namespace trainyard {

// A model as one Hugging Face folder, with its adapters merged. Nothing is written before run().
class Export {
 public:
  // `model` comes from resolve_model(). Without a type, that of the model or its base.
  Export(const std::filesystem::path& model, const std::filesystem::path& out,
         std::optional<models::Storage> type);

  [[nodiscard]] Json describe() const;

  // It replaces an earlier export, and no other folder.
  void run() const;

 private:
  [[noreturn]] void refuse(const std::string& problem) const;
  void check_place() const;
  void examine_out();

  HeldFolder held_;
  models::ModelFiles files_;
  data::Tokenizer tokenizer_;
  models::StoredModel stored_;
  std::filesystem::path out_;
  models::Storage type_;
  Json source_;           // all that decides the result
  std::string replaces_;  // the model of an earlier export
  bool is_up_to_date_ = false;
};

}  // namespace trainyard
