#include "data/tokenizer/sentencepiece_fields.h"

#include <algorithm>

namespace trainyard::data {
namespace {

// One field of a protocol buffer: a number or bytes.
struct Field {
  std::uint64_t tag = 0;
  std::uint64_t number = 0;
  std::string_view bytes;
};

std::uint64_t take_varint(std::string_view& rest) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; !rest.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(rest.front());
    rest.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

std::vector<Field> fields_of(std::string_view message) {
  enum WireType : std::uint8_t { kVarint = 0, kEightBytes = 1, kSized = 2, kFourBytes = 5 };
  std::vector<Field> fields;
  while (!message.empty()) {
    const std::uint64_t key = take_varint(message);
    const std::uint64_t type = key & 7U;
    Field& field = fields.emplace_back(key >> 3U);
    if (type == kVarint || type == kSized) field.number = take_varint(message);
    if (type == kSized) field.bytes = message.substr(0, field.number);
    if (type == kEightBytes || type == kFourBytes)
      field.bytes = message.substr(0, type == kEightBytes ? 8 : 4);
    message.remove_prefix(field.bytes.size());
  }
  return fields;
}

}  // namespace

// The tags are those of sentencepiece_model.proto.
SentencePieceFields::SentencePieceFields(std::string_view serialized) {
  enum Part : std::uint8_t { kPiece = 1, kTrainer = 2, kNormalizer = 3 };
  constexpr std::uint64_t kUserDefined = 4;
  Token piece = 0;
  for (const Field& part : fields_of(serialized)) {
    for (const Field& field : fields_of(part.bytes)) {
      const auto is = [&](Part within, std::uint64_t tag) {
        return part.tag == within && field.tag == tag;
      };
      if (is(kPiece, 3) && field.number == kUserDefined) user_defined.insert(piece);
      if (is(kTrainer, 3)) kind = field.number;
      if (is(kTrainer, 24)) puts_spaces_last = field.number != 0;
      if (is(kNormalizer, 2)) character_map = field.bytes;
      if (is(kNormalizer, 3)) adds_leading_space = field.number != 0;
      if (is(kNormalizer, 4)) removes_extra_spaces = field.number != 0;
    }
    if (part.tag == kPiece) ++piece;
  }
}

}  // namespace trainyard::data
