#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace trainyard::data {

struct Example;

// Documents travel in pieces, so that memory does not grow with them.
struct Piece {
  std::string_view text;
  bool starts_document = true;
  bool ends_document = true;
  Example* example = nullptr;  // which comes whole, and may be moved from; the text is its text()
  std::size_t source = 0;      // among those that are mixed by weight
};

using PieceSink = std::function<void(const Piece&)>;

constexpr std::size_t kPieceBytes = 16384;

// How much of a text longer than `limit` to take. Cuts between a word and a space, which few tokens
// span; without one, after a line break; without that, between characters.
std::size_t cut_point(std::string_view text, std::size_t limit);

// The pieces depend on a document's text alone, not on how it was appended.
class DocumentCutter {
 public:
  explicit DocumentCutter(const PieceSink& sink) : sink_(sink) {}

  void append(std::string_view text);
  // A document of nothing but white space is dropped.
  void end_document();

 private:
  const PieceSink& sink_;
  std::string waiting_;
  bool started_ = false;
};

inline bool is_blank(std::string_view text) {
  return text.find_first_not_of(" \t\r\n") == std::string_view::npos;
}

}  // namespace trainyard::data
