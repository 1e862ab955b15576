#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

namespace trainyard {

using Json = nlohmann::json;

// What changes when a setting does.
enum class Effect : std::uint8_t {
  kResult,      // the trained weights
  kInput,       // the trained weights, through the bytes that it names
  kEvaluation,  // the scores alone
  kPlacement,   // speed, memory, and what is written where
  kSweep,       // which runs `sweep` makes; no single run sees it
  kNightly,     // what `nightly` checks; nor this
  kDeploy,      // the files that `deploy` writes; nor this
};

inline bool belongs_to_run(Effect effect) { return effect < Effect::kSweep; }

std::string_view name_of(Effect effect);

// What a setting's strings name.
enum class Names : std::uint8_t { kNothing, kPaths, kPathsOrUrls, kModel };

template <class T>
struct ValueType {
  std::string expected;  // completes "must be ..."
  std::function<std::optional<T>(const Json&)> parse;
  Names names = Names::kNothing;
};

class AnySetting;
using SettingList = std::vector<AnySetting*>;

// A config key with its current value, which is null while it has none, and where that came from.
class AnySetting {
 public:
  AnySetting(const AnySetting&) = delete;
  AnySetting& operator=(const AnySetting&) = delete;
  virtual ~AnySetting() = default;

  // The value in its one stored spelling (1e3 steps are 1000), if it is of this setting's type.
  [[nodiscard]] virtual std::optional<Json> normalized(const Json& candidate) const = 0;

  [[nodiscard]] bool has_value() const { return !value.is_null(); }
  // Whether the user wrote it, as opposed to a default or a derived value.
  [[nodiscard]] bool given() const { return !origin.empty(); }
  [[nodiscard]] bool from_command_line() const { return origin.starts_with("--"); }
  [[nodiscard]] bool holds_paths() const { return names != Names::kNothing; }
  void clear();
  // As if it had not been given.
  void reset();
  // Throws std::invalid_argument with the key and the place where it was set.
  [[noreturn]] void refuse(const std::string& problem) const;

  std::string key;
  Effect effect;
  std::string expected;
  Names names;
  Json default_value;
  std::string help;
  Json value;
  std::string origin;          // "file:line" or the flag
  std::filesystem::path base;  // of relative paths inside a table

 protected:
  AnySetting(SettingList& list, std::string key, Effect effect, std::string expected, Names names,
             Json default_value, std::string help);
};

template <class T>
class Setting final : public AnySetting {
 public:
  Setting(SettingList& list, std::string key, Effect effect, ValueType<T> type, Json default_value,
          std::string help)
      : AnySetting(list, std::move(key), effect, type.expected, type.names,
                   std::move(default_value), std::move(help)),
        parse_(std::move(type.parse)) {}

  [[nodiscard]] T operator*() const { return parse_(value).value(); }
  [[nodiscard]] T value_or(T fallback) const { return has_value() ? **this : std::move(fallback); }

  [[nodiscard]] std::optional<Json> normalized(const Json& candidate) const override {
    const std::optional<T> parsed = parse_(candidate);
    if (!parsed) return std::nullopt;
    if constexpr (std::is_arithmetic_v<T>) {
      return Json(*parsed);
    } else {
      return std::optional<Json>(std::in_place, candidate);
    }
  }

 private:
  std::function<std::optional<T>(const Json&)> parse_;
};

}  // namespace trainyard
