#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trainyard::jinja {

constexpr int kNoMessage = -1;
constexpr int kWholeTurn = -1;

// Where some bytes of a text came from.
struct Mark {
  std::size_t begin = 0;
  std::size_t end = 0;
  int message = kNoMessage;
  // The caller's number for a field, or kWholeTurn for all that a loop printed for this message.
  int field = 0;
  int item = -1;  // within a field that is a list

  [[nodiscard]] Mark moved_to(std::size_t from, std::size_t to) const {
    return {from, to, message, field, item};
  }
};

// A string whose marks follow its bytes through a template, so that one rendering shows where
// each message went.
struct Text {
  std::string bytes;
  std::vector<Mark> marks;
  bool is_safe = false;  // Jinja's Markup

  Text& operator+=(const Text& more);
  Text& operator+=(std::string_view more);
  // `stretch` is a view of its bytes.
  [[nodiscard]] Text part(std::string_view stretch) const;
  // Other bytes that stand for these as a whole, as after a change of case.
  [[nodiscard]] Text rewritten(std::string other) const;
};

// Refuses what no chat needs, so that a template cannot fill the memory.
void check_size(std::size_t bytes);

}  // namespace trainyard::jinja
