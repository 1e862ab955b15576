#include "data/tokenizer/sentencepiece_fields.h"

#include <protozero/pbf_reader.hpp>
#include <stdexcept>
#include <string>

namespace trainyard::data {
namespace {

using protozero::pbf_wire_type;

// The tags are those of sentencepiece_model.proto.
enum ModelPart : std::uint8_t { kPiece = 1, kTrainer = 2, kNormalizer = 3 };

void read_model_part(protozero::pbf_tag_type part, protozero::pbf_reader message, Token piece,
                     SentencePieceFields& fields) {
  constexpr std::uint64_t kUserDefined = 4;
  const auto is = [&](ModelPart within, protozero::pbf_tag_type tag,
                      pbf_wire_type type = pbf_wire_type::varint) {
    return part == within && message.tag() == tag && message.has_wire_type(type);
  };
  while (message.next()) {
    if (is(kPiece, 3)) {
      if (message.get_uint64() == kUserDefined) fields.user_defined.insert(piece);
    } else if (is(kTrainer, 3)) {
      fields.kind = message.get_uint64();
    } else if (is(kTrainer, 24)) {
      fields.puts_spaces_last = message.get_bool();
    } else if (is(kNormalizer, 2, pbf_wire_type::length_delimited)) {
      const protozero::data_view map = message.get_view();
      fields.character_map = {map.data(), map.size()};
    } else if (is(kNormalizer, 3)) {
      fields.adds_leading_space = message.get_bool();
    } else if (is(kNormalizer, 4)) {
      fields.removes_extra_spaces = message.get_bool();
    } else {
      message.skip();
    }
  }
}

}  // namespace

SentencePieceFields::SentencePieceFields(std::string_view serialized) {
  protozero::pbf_reader model(serialized.data(), serialized.size());
  try {
    for (Token piece = 0; model.next();) {
      const protozero::pbf_tag_type part = model.tag();
      if (part > kNormalizer || !model.has_wire_type(pbf_wire_type::length_delimited)) {
        model.skip();
        continue;
      }
      read_model_part(part, model.get_message(), piece, *this);
      if (part == kPiece) ++piece;
    }
  } catch (const protozero::exception& error) {  // the library keeps unknown fields of any form
    throw std::invalid_argument(std::string("is a damaged SentencePiece model: ") + error.what());
  }
}

}  // namespace trainyard::data
