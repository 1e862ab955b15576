#pragma once

#include <memory>
#include <vector>

#include "models/layers/block.h"

namespace trainyard::layers {

// What an architecture assembles. It opens a bucket of the parameter table for the embeddings,
// one for each block, and one for the last norm and the head.
struct Decoder {
  const ops::Weight* token_embedding = nullptr;
  const ops::Weight* position_embedding = nullptr;  // null: RoPE
  std::vector<std::shared_ptr<Block>> blocks;
  Norm last_norm;
  const ops::Weight* head = nullptr;  // the token embedding, if tied
};

}  // namespace trainyard::layers
