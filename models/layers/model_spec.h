#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "models/ops/activation_kind.h"
#include "models/ops/rope_spec.h"
#include "models/parameters/storage.h"

// All that the one decoder is assembled from. The defaults are Llama's.
namespace trainyard::models {

enum class NormKind : std::uint8_t {
  kRms,
  kZeroCenteredRms,  // its gain is 1 + weight
  kLayer,            // LayerNorm, with a bias
};

// Of the norms around attention and around the MLP, each inside its residual branch.
enum class NormPlace : std::uint8_t { kBefore, kAfter, kBeforeAndAfter };

// An RMSNorm of the queries and one of the keys, before RoPE.
enum class QkNorm : std::uint8_t { kNone, kPerHead, kAcrossHeads };

struct AttentionSpec {
  bool qkv_bias = false;
  bool output_bias = false;
  QkNorm qk_norm = QkNorm::kNone;
  std::optional<double> scale;  // of the scores; by default 1 / sqrt(head_width)
  std::int64_t window = 0;      // a query sees so many keys, its own included; 0 for all
  std::optional<ops::RopeSpec> rope;
};

struct MlpSpec {
  ops::Activation activation = ops::Activation::kSwiGlu;
  bool bias = false;
};

struct BlockSpec {
  NormKind norm = NormKind::kRms;  // the model's last norm is of its last block's kind
  NormPlace norm_place = NormPlace::kBefore;
  AttentionSpec attention;
  MlpSpec mlp;
};

// The modules' names in transformers, as in "model.layers.0.self_attn.q_proj.weight".
struct TensorNames {
  std::string decoder = "model";  // files saved from the headless model lack this prefix
  std::string token_embedding = "embed_tokens";
  std::string position_embedding;
  std::string blocks = "layers";
  std::string last_norm = "norm";
  std::string head = "lm_head";

  std::string norm_before_attention = "input_layernorm";
  std::string norm_after_attention;
  std::string norm_before_mlp = "post_attention_layernorm";
  std::string norm_after_mlp;

  std::string attention = "self_attn";
  std::vector<std::string> qkv{"q_proj", "k_proj", "v_proj"};  // one name if files hold them fused
  std::string attention_output = "o_proj";
  std::string query_norm = "q_norm";
  std::string key_norm = "k_norm";

  std::string mlp = "mlp";
  std::vector<std::string> up{"gate_proj", "up_proj"};  // likewise, or if there is no gate
  std::string down = "down_proj";

  bool matrices_are_transposed = false;  // files hold the blocks' as [in, out]
};

// What every family has.
struct ModelShape {
  std::string architecture;  // transformers' model_type
  std::int64_t layers = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t ffn_width = 0;
  std::int64_t context = 0;  // the longest sequence that it is given
  std::int64_t vocabulary = 0;
  bool tie_embeddings = false;
  double norm_epsilon = 1e-5;
  std::int64_t own_head_width = 0;  // 0: the heads divide the width between them
  std::int64_t own_positions = 0;   // 0: as many as the context

  [[nodiscard]] std::int64_t head_width() const {
    return own_head_width > 0 ? own_head_width : width / heads;
  }
  [[nodiscard]] std::int64_t query_width() const { return head_width() * heads; }
  [[nodiscard]] std::int64_t kv_width() const { return head_width() * kv_heads; }
  // The longest sequence that it could take.
  [[nodiscard]] std::int64_t positions() const { return std::max(own_positions, context); }
};

// Low-rank adapters. With them, all other parameters are frozen but for those also trained.
struct LoraSpec {
  std::int64_t rank = 0;
  double alpha = 0;
  double dropout = 0;
  std::set<std::string> matrices;  // by the names of parameters, as is the next
  std::set<std::string> also_trained;

  [[nodiscard]] double scale() const { return alpha / static_cast<double>(rank); }
  [[nodiscard]] bool has_shape_of(const LoraSpec& other) const {
    return rank == other.rank && matrices == other.matrices && also_trained == other.also_trained;
  }
};

// For muP: each of these over that of the base model.
struct MupRatios {
  double width = 1;
  double head_width = 1;
};

// The standard deviations of a new model's weights.
struct InitialDeviations {
  double matrices = 0.02;
  double embeddings = 0.02;
};

struct ModelSpec : ModelShape {
  std::vector<BlockSpec> blocks;  // one for each layer
  TensorNames names;
  bool learns_positions = false;  // by an embedding, which is added to the tokens'
  double embedding_scale = 1;
  double dropout = 0;
  std::optional<std::int64_t> padding_token;  // only passed on to a saved config.json
  InitialDeviations initial;
  MupRatios mup;
  std::optional<LoraSpec> lora;
  std::map<std::string, Storage> frozen_matrices;  // by name, with how each is kept
  Storage stored_type = Storage::kFloat32;         // of the embedding, in a pretrained base's files
  // The ids that have no trained rows in those files.
  std::int64_t first_new_token = 0;
  std::int64_t new_tokens = 0;

  [[nodiscard]] std::string embedding_name() const {
    return names.decoder + "." + names.token_embedding + ".weight";
  }
  [[nodiscard]] std::string head_name() const { return names.head + ".weight"; }

  // The same weights, for sequences of at most this length.
  [[nodiscard]] ModelSpec for_at_most(std::int64_t length) const {
    ModelSpec shorter = *this;
    shorter.own_positions = positions();
    shorter.context = std::min(context, length);
    return shorter;
  }
};

}  // namespace trainyard::models
