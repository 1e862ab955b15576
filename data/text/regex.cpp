#include "data/text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cctype>
#include <stdexcept>

namespace trainyard::data {
namespace {

// PCRE2's own \s also takes U+180E, which Unicode no longer counts.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view next = pattern.substr(at, pattern[at] == '\\' ? 2 : 1);
    result += next == "\\s" ? "\\p{White_Space}" : next == "\\S" ? "\\P{White_Space}" : next;
    at += next.size() - 1;
  }
  return result;
}

std::string message_of(int error) {
  std::array<PCRE2_UCHAR, 200> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> new_match() {
  return {pcre2_match_data_create(2, nullptr), pcre2_match_data_free};
}

}  // namespace

Regex::Regex(std::string_view pattern) {
  const std::string source = with_unicode_spaces(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_ = {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                         PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr),
           pcre2_code_free};
  if (!code_) throw std::invalid_argument("a pattern is not valid: " + message_of(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where it fails, matching is only slower
}

std::string Regex::escape(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    if (std::ispunct(static_cast<unsigned char>(byte)) != 0) escaped += '\\';
    escaped += byte;
  }
  return escaped;
}

bool Regex::has_group() const {
  std::uint32_t groups = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_CAPTURECOUNT, &groups);
  return groups > 0;
}

bool Regex::matches(std::string_view text) const {
  return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0,
                     PCRE2_ANCHORED | PCRE2_ENDANCHORED, new_match().get(), nullptr) >= 0;
}

void Regex::for_each_match(std::string_view text, const Visitor& visit) const {
  const auto found = new_match();
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(found.get());
  for (std::size_t at = 0; at < text.size(); at = ends[1]) {
    const auto match = [&](std::uint32_t options) {
      return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                         PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY | options, found.get(), nullptr);
    };
    int groups = match(0);
    if (groups == PCRE2_ERROR_JIT_STACKLIMIT) groups = match(PCRE2_NO_JIT);
    if (groups == PCRE2_ERROR_NOMATCH) return;
    if (groups < 0) throw std::invalid_argument("a pattern fails on a text: " + message_of(groups));
    const bool has_group = groups != 1 && ends[2] != PCRE2_UNSET;
    visit(text.substr(ends[0], ends[1] - ends[0]),
          has_group ? text.substr(ends[2], ends[3] - ends[2]) : "");
  }
}

std::string Regex::replace(std::string_view text, std::string_view before, bool keep_group,
                           std::string_view after) const {
  std::string result;
  const char* copied = text.begin();
  for_each_match(text, [&](std::string_view match, std::string_view group) {
    result.append(copied, match.begin()).append(before);
    if (keep_group) result.append(group).append(after);
    copied = match.end();
  });
  return result.append(copied, text.end());
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = 0; !from.empty() && (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

}  // namespace trainyard::data
