#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace trainyard::data {

// A tokenizer.json. Its vocabulary and merges stay in simdjson's tree, because nlohmann's
// values are slow to build for Gemma 3's 33 MB. A fault in the file throws std::invalid_argument.
class ParsedTokenizerFile {
 public:
  using TokenVisitor = std::function<void(std::string_view name, const nlohmann::json& id)>;
  using MergeVisitor = std::function<void(std::string_view left, std::string_view right)>;

  explicit ParsedTokenizerFile(const std::string& text);
  ~ParsedTokenizerFile();

  // With null for the "vocab" and "merges" of its "model".
  [[nodiscard]] const nlohmann::json& fields() const { return fields_; }
  [[nodiscard]] std::size_t token_count() const;
  void for_each_token(const TokenVisitor& visit) const;
  // By rank.
  void for_each_merge(const MergeVisitor& visit) const;
  // The file's text, with the fields of this object in place of its own.
  [[nodiscard]] std::string with(const nlohmann::json& changed) const;

 private:
  struct Tree;

  std::unique_ptr<Tree> tree_;
  nlohmann::json fields_;
};

}  // namespace trainyard::data
