#include "data/corpus/holding_out.h"

#include <algorithm>

#include "data/storage/content_hash.h"

namespace trainyard::data {

PieceSink hold_out_by_hash(double fraction, const PieceSink& train, const PieceSink& validation) {
  return [&, fraction, held_out = false](const Piece& piece) mutable {
    if (piece.starts_document) held_out = hash_to_fraction(piece.text) < fraction;
    (held_out ? validation : train)(piece);
  };
}

PieceSink hold_out_tail(std::int64_t train_bytes, const PieceSink& train,
                        const PieceSink& validation) {
  return [&, left = train_bytes](const Piece& piece) mutable {
    const std::int64_t size = std::ssize(piece.text);
    if (left < 0) {
      validation(piece);
    } else if (left >= size && (piece.ends_document || left > size)) {
      train(piece);
    } else if (piece.example != nullptr) {
      validation(piece);
      left = -1;
    } else {
      const std::size_t cut = cut_point(piece.text, std::min(left, size - 1));
      // Ending here also closes a document whose earlier pieces went to training.
      if (cut > 0 || !piece.starts_document)
        train({piece.text.substr(0, cut), piece.starts_document, true, nullptr, piece.source});
      validation({piece.text.substr(cut), true, piece.ends_document, nullptr, piece.source});
      left = -1;
    }
    left -= size;
  };
}

}  // namespace trainyard::data
