#pragma once

#include "models/layers/block.h"
#include "models/layers/bucket_hooks.h"
#include "models/layers/inputs.h"
#include "models/ops/embedding.h"

namespace trainyard::models {

// How a training pass is differentiated.
struct Backward {
  // Gradient checkpointing: the first so many blocks keep only their input, and run a second time.
  std::int64_t recomputed_blocks = 0;
  bool keeps_attention = false;  // and attention's output, where Hopper's kernel runs
};

// The model without its head: the embeddings, the blocks and the last norm.
class Decoder : public Layer {
 public:
  explicit Decoder(const Scope& scope);

  // The hidden states [tokens, width]. `training` is empty for inference; `hooks` may be null.
  [[nodiscard]] at::Tensor forward(ops::Backend backend, const Inputs& inputs, KvCache* cache,
                                   const std::optional<Backward>& training,
                                   BucketHooks* hooks) const;
  // So that RoPE's tables need not grow, and move, for sequences of up to this length.
  void reserve_positions(std::int64_t length) const;

  [[nodiscard]] const ops::Weight& token_embedding() const { return embedding_.tokens; }

 private:
  struct Stage {
    std::shared_ptr<Block> block;
    std::shared_ptr<ops::RopeTable> rope;  // null for a block without RoPE
  };

  std::shared_ptr<ops::RopeTable> table_for(const ops::RopeSpec& rope, std::int64_t head_width);

  ops::EmbeddingTables embedding_;
  std::vector<Stage> stages_;
  std::vector<std::shared_ptr<ops::RopeTable>> rope_tables_;  // blocks with the same spec share one
  std::shared_ptr<Norm> last_norm_;
  double dropout_;
};

}  // namespace trainyard::models
