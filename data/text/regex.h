#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace trainyard::data {

// A pattern over valid UTF-8, in which \s, \d and \w are Unicode's. Threads may share one.
class Regex {
 public:
  // `group` is the first in parentheses, or empty.
  using Visitor = std::function<void(std::string_view match, std::string_view group)>;

  // A bad pattern throws std::invalid_argument.
  explicit Regex(std::string_view pattern);
  static std::string escape(std::string_view text);

  [[nodiscard]] bool has_group() const;
  // Whether the pattern takes the whole text. Invalid UTF-8 is no match.
  [[nodiscard]] bool matches(std::string_view text) const;
  // Passes over empty matches.
  void for_each_match(std::string_view text, const Visitor& visit) const;
  // Each match becomes `before` alone or, with `keep_group`, before + group + after.
  [[nodiscard]] std::string replace(std::string_view text, std::string_view before,
                                    bool keep_group = false, std::string_view after = "") const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace trainyard::data
