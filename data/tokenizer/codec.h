#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard::data {

using Token = std::int32_t;

constexpr const char* kSentencePieceFile = "tokenizer.model";
constexpr const char* kTokenizerJsonFile = "tokenizer.json";

enum class TextKind : std::uint8_t {
  kWhole,
  kContinued,  // a later piece of a document: no leading space is added
  kMarkup,     // from a chat template: special tokens are spelled out in it
};

class WordCache;

// The way from text to ids and back, for one kind of tokenizer file. Threads may share one.
class Codec {
 public:
  virtual ~Codec() = default;

  // Appends the tokens of valid UTF-8. `words` may be null.
  virtual void encode(std::string_view text, TextKind kind, std::vector<Token>& tokens,
                      WordCache* words) const = 0;
  // By name, the files that hold it. One is tokenizer.json.
  [[nodiscard]] virtual std::map<std::string, std::string> files() const = 0;

  std::string source;              // the file that it was read from
  std::vector<std::string> names;  // by id, as the file spells them
  std::vector<std::string> bytes;  // by id, what each decodes to
  std::set<Token> added;           // those that markup can spell out
  std::int64_t base_size = 0;      // of the vocabulary, before the added tokens that follow it
  // Each piece of a document is encoded on its own, as in the shards that runs already depend on.
  bool keeps_pieces_apart = false;
  bool drops_leading_space = false;    // in decoding
  std::optional<Token> automatic_bos;  // what the model expects before each text
  std::optional<Token> declared_bos;   // by the file itself
  std::optional<Token> declared_eos;
};

}  // namespace trainyard::data
