#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

namespace trainyard::models {

// Checked access to a Hugging Face config.json or index. "a/b" is field b of object a, and null
// counts as absent. A bad field throws std::invalid_argument that names the file.
class ConfigFields {
 public:
  explicit ConfigFields(std::filesystem::path file);
  // Of a file that has been read already, or by default of a model that has none yet.
  static ConfigFields of(nlohmann::json fields, std::filesystem::path file = "[model]");

  // Adds those of the object's fields whose keys are missing. A null stays.
  void add_defaults(const nlohmann::json& defaults);

  [[nodiscard]] bool has(const std::string& key) const { return !find(key).is_null(); }
  [[nodiscard]] std::int64_t size(const std::string& key,
                                  std::optional<std::int64_t> fallback = {}) const;
  [[nodiscard]] double positive(const std::string& key, std::optional<double> fallback = {}) const;
  [[nodiscard]] bool flag(const std::string& key, bool fallback) const;
  [[nodiscard]] std::string text(const std::string& key) const;
  // Like size(), but it may be 0.
  [[nodiscard]] std::int64_t count(const std::string& key, std::int64_t fallback) const;
  // Empty unless it is a whole number from 0 to below `end`.
  [[nodiscard]] std::optional<std::int64_t> index(const std::string& key, std::int64_t end) const;
  // A list of so many positive numbers.
  [[nodiscard]] std::vector<double> positives(const std::string& key, std::int64_t length) const;
  // A list that holds `yes` or `no` for each of at least so many layers.
  [[nodiscard]] std::vector<bool> flags_by_layer(const std::string& key, std::int64_t layers,
                                                 const nlohmann::json& yes,
                                                 const nlohmann::json& no) const;
  // The values of an object.
  [[nodiscard]] std::vector<std::string> texts_in(const std::string& key) const;
  // For options that would change the model's function: if present, it is one of these.
  void require(const std::string& key, std::initializer_list<nlohmann::json> supported) const;
  // For an option that is supported only when it is absent.
  void forbid(const std::string& key) const;

  [[noreturn]] void refuse(const std::string& problem) const;

 private:
  ConfigFields() = default;
  [[nodiscard]] nlohmann::json find(const std::string& key) const;
  [[noreturn]] void refuse_field(const std::string& key, const std::string& expected) const;

  std::filesystem::path file_;
  nlohmann::json fields_;
};

}  // namespace trainyard::models
