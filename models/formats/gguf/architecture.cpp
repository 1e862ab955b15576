// llama.cpp has one fixed graph for each architecture, which reads few of a config's options.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "models/families/registry.h"
#include "models/formats/gguf/description.h"

namespace trainyard::models::gguf {
namespace {

using ops::RopeScaling;

class Architecture {
 public:
  Architecture(const ModelSpec& spec, Description& description)
      : spec_(spec), form_(family_of(spec).gguf), description_(description) {}

  void describe() {
    description_.metadata["general.architecture"] = form_.architecture;
    describe_shape();
    describe_windows();
    for (std::int64_t layer = 0; layer < spec_.layers; ++layer) check_block(layer);
    // Gemma's global blocks have a RoPE of their own.
    const auto global = std::ranges::find_if(spec_.blocks, [&](const BlockSpec& block) {
      return block.attention.rope && !(form_.has_windows && block.attention.window > 0);
    });
    if (global != spec_.blocks.end()) describe_rope(*global->attention.rope);
  }

 private:
  void set(const std::string& key, Value value) {
    description_.metadata[form_.architecture + "." + key] = std::move(value);
  }
  void set_size(const std::string& key, std::int64_t size) {
    set(key, static_cast<std::uint32_t>(std::min<std::int64_t>(size, INT32_MAX)));
  }
  void set_number(const std::string& key, double number) { set(key, static_cast<float>(number)); }

  void require(bool condition, const char* what) const {
    if (condition) return;
    throw std::invalid_argument(
        fmt::format("llama.cpp cannot run a {} model with {}; export it with --format hf",
                    spec_.architecture, what));
  }

  void describe_shape() {
    require(form_.has_own_head_width || spec_.query_width() == spec_.width,
            "a head_dim other than hidden_size / num_attention_heads");
    set_size("block_count", spec_.layers);
    set_size("context_length", spec_.positions());
    set_size("embedding_length", spec_.width);
    set_size("feed_forward_length", spec_.ffn_width);
    set_size("vocab_size", spec_.vocabulary);
    set_size("attention.head_count", spec_.heads);
    set_size("attention.head_count_kv", spec_.kv_heads);
    set_size("attention.key_length", spec_.head_width());
    set_size("attention.value_length", spec_.head_width());
    set_number(spec_.blocks.front().norm == NormKind::kLayer ? "attention.layer_norm_epsilon"
                                                             : "attention.layer_norm_rms_epsilon",
               spec_.norm_epsilon);
  }

  void check_block(std::int64_t layer) const {
    const BlockSpec& block = spec_.blocks[layer];
    require(form_.has_all_biases || !block.attention.output_bias, "attention_bias");
    require(form_.has_all_biases || !block.mlp.bias, "mlp_bias");
    const std::int64_t period = form_.period_without_rope;
    require(period == 0 || block.attention.rope.has_value() == ((layer + 1) % period != 0),
            "other no_rope_layers than every fourth");
  }

  void describe_windows() {
    const auto window_of = [](const BlockSpec& block) { return block.attention.window; };
    const BlockSpec& local = *std::ranges::max_element(spec_.blocks, {}, window_of);
    const std::int64_t window = window_of(local);
    if (window == 0) return;
    if (form_.has_windows) {
      const std::int64_t period =
          std::ranges::find(spec_.blocks, 0, window_of) - spec_.blocks.begin() + 1;
      for (std::int64_t layer = 0; layer < spec_.layers; ++layer) {
        require((window_of(spec_.blocks[layer]) == 0) == ((layer + 1) % period == 0),
                "layer_types that follow no period");
      }
      require(local.attention.rope.value().scaling == RopeScaling::kNone,
              "RoPE scaling in its sliding layers");
      set_size("attention.sliding_window", window);
      set_size("attention.sliding_window_pattern", period);
      set_number("rope.freq_base_swa", local.attention.rope->theta);
    } else if (window < spec_.positions()) {
      set_size("context_length", window);
      description_.caveats.push_back(fmt::format(
          "llama.cpp ignores this family's sliding window, so the file's context is that window: "
          "{} tokens, in place of {}",
          window, spec_.positions()));
    }
  }

  void describe_rope(const ops::RopeSpec& rope) {
    set_number("rope.freq_base", rope.theta);
    set_size("rope.dimension_count", rope.rotary_width(spec_.head_width()));
    if (rope.scaling == RopeScaling::kLinear) {
      set("rope.scaling.type", std::string("linear"));
      set_number("rope.scaling.factor", rope.factor);
    } else if (rope.scaling == RopeScaling::kLlama3) {
      require(form_.architecture == "llama", "llama3 RoPE scaling");
    } else if (rope.scaling == RopeScaling::kYarn) {
      describe_yarn(rope);
    } else if (rope.scaling == RopeScaling::kLongRope) {
      describe_long_rope(rope);
    }
  }

  void describe_yarn(const ops::RopeSpec& rope) {
    require(!form_.has_windows, "YaRN");
    require(rope.slow_turns == 1 && rope.fast_turns == 32 && rope.truncates,
            "its own beta_fast, beta_slow or truncate for YaRN");
    set("rope.scaling.type", std::string("yarn"));
    set_number("rope.scaling.factor", rope.factor);
    set_size("rope.scaling.original_context_length", rope.original_context);
    // It multiplies the usual factor, which llama.cpp works out itself.
    set_number("rope.scaling.attn_factor",
               rope.attention_factor / (1 + (0.1 * std::log(std::max(rope.factor, 1.0)))));
  }

  void describe_long_rope(const ops::RopeSpec& rope) {
    require(form_.has_long_rope, "LongRoPE");
    set("rope.scaling.type", std::string("longrope"));
    set_size("rope.scaling.original_context_length", rope.original_context);
    set_number("rope.scaling.attn_factor", rope.attention_factor);
    description_.caveats.push_back(fmt::format(
        "llama.cpp chooses LongRoPE's factors by its context size, not by the text's length; for "
        "texts of up to {0} tokens, run it with --ctx-size {0}",
        rope.original_context));
  }

  const ModelSpec& spec_;
  const GgufForm& form_;
  Description& description_;
};

}  // namespace

void describe_architecture(const ModelSpec& spec, Description& description) {
  Architecture(spec, description).describe();
}

}  // namespace trainyard::models::gguf
