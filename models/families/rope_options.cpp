#include "models/families/rope_options.h"

#include <array>
#include <cmath>

namespace trainyard::models {
namespace {

using Json = nlohmann::json;
using ops::RopeScaling;
using ops::RopeSpec;

// In the order of RopeScaling.
constexpr std::array<std::string_view, 5> kRopeTypes{"default", "linear", "llama3", "yarn",
                                                     "longrope"};

constexpr const char* kPartial = "partial_rotary_factor";

double implied_factor(const RopeSpec& rope, const ModelShape& shape) {
  return static_cast<double>(shape.positions()) / static_cast<double>(rope.original_context);
}

double yarn_magnitude(double factor, double weight = 1) {
  return factor <= 1 ? 1 : 1 + (0.1 * weight * std::log(factor));
}

double implied_attention_factor(const RopeSpec& rope) {
  if (rope.scaling == RopeScaling::kYarn) return yarn_magnitude(rope.factor);
  if (rope.scaling != RopeScaling::kLongRope || rope.factor <= 1) return 1;
  return std::sqrt(1 + (std::log(rope.factor) / std::log(rope.original_context)));
}

// `in` is the object that holds the scaling, with a slash after it.
RopeScaling read_type(const ConfigFields& config, const std::string& in, bool is_required) {
  const std::string key =
      in + (config.has(in + "type") && !config.has(in + "rope_type") ? "type" : "rope_type");
  if (!config.has(key) && !is_required) return RopeScaling::kNone;
  if (config.text(key) == "su") return RopeScaling::kLongRope;  // as the first Phi-3 called it
  config.require(key, {"default", "linear", "llama3", "yarn", "longrope"});
  return static_cast<RopeScaling>(std::ranges::find(kRopeTypes, config.text(key)) -
                                  kRopeTypes.begin());
}

void read_llama3(const ConfigFields& config, const std::string& in, RopeSpec& rope) {
  rope.slow_turns = config.positive(in + "low_freq_factor");
  rope.fast_turns = config.positive(in + "high_freq_factor");
  if (rope.fast_turns <= rope.slow_turns)
    config.refuse(in + "high_freq_factor must be above low_freq_factor");
}

void read_yarn(const ConfigFields& config, const std::string& in, RopeSpec& rope) {
  rope.slow_turns = config.positive(in + "beta_slow", 1);
  rope.fast_turns = config.positive(in + "beta_fast", 32);
  rope.truncates = config.flag(in + "truncate", true);
  if (config.has(in + "mscale") && config.has(in + "mscale_all_dim")) {
    rope.attention_factor = yarn_magnitude(rope.factor, config.positive(in + "mscale")) /
                            yarn_magnitude(rope.factor, config.positive(in + "mscale_all_dim"));
  }
}

void read_scaling(const ConfigFields& config, const std::string& in, const ModelShape& shape,
                  RopeSpec& rope) {
  if (rope.scaling == RopeScaling::kLinear || rope.scaling == RopeScaling::kLlama3)
    rope.factor = config.positive(in + "factor");
  if (rope.scaling == RopeScaling::kNone || rope.scaling == RopeScaling::kLinear) return;
  rope.original_context =
      config.size(kOriginalContext, config.size(in + kOriginalContext, shape.positions()));
  if (rope.scaling == RopeScaling::kLlama3) {
    read_llama3(config, in, rope);
    return;
  }
  rope.factor = config.positive(in + "factor", implied_factor(rope, shape));
  rope.attention_factor = implied_attention_factor(rope);
  if (rope.scaling == RopeScaling::kYarn) {
    read_yarn(config, in, rope);
  } else {
    const std::int64_t pairs = rope.rotary_width(shape.head_width()) / 2;
    rope.short_factors = config.positives(in + "short_factor", pairs);
    rope.long_factors = config.positives(in + "long_factor", pairs);
  }
  rope.attention_factor = config.positive(in + "attention_factor", rope.attention_factor);
}

// Without what transformers implies, since its older versions refuse some of those keys.
Json describe_scaling(const RopeSpec& rope, const ModelShape& shape) {
  Json fields{{"rope_type", kRopeTypes.at(static_cast<std::size_t>(rope.scaling))}};
  if (rope.scaling == RopeScaling::kNone) return fields;
  if (rope.scaling != RopeScaling::kLongRope || rope.factor != implied_factor(rope, shape))
    fields["factor"] = rope.factor;
  if (rope.original_context > 0) fields[kOriginalContext] = rope.original_context;
  if (rope.attention_factor != implied_attention_factor(rope))
    fields["attention_factor"] = rope.attention_factor;
  if (rope.scaling == RopeScaling::kLlama3)
    fields.update({{"low_freq_factor", rope.slow_turns}, {"high_freq_factor", rope.fast_turns}});
  if (rope.scaling == RopeScaling::kYarn)
    fields.update({{"beta_slow", rope.slow_turns}, {"beta_fast", rope.fast_turns}});
  if (!rope.truncates) fields["truncate"] = false;
  if (rope.scaling == RopeScaling::kLongRope)
    fields.update({{"short_factor", rope.short_factors}, {"long_factor", rope.long_factors}});
  return fields;
}

}  // namespace

RopeSpec read_rope(const ConfigFields& config, const ModelShape& shape, const RopeKeys& keys) {
  const bool has_older_form = !keys.scaling.empty() && config.has(keys.scaling);
  const std::string in = (has_older_form ? keys.scaling : keys.parameters) + "/";
  config.require("rope_interleaved", {false});
  if (!keys.may_be_partial) {  // transformers would turn all of the head, or fail
    config.require(kPartial, {1});
    config.require(in + kPartial, {1});
  }
  RopeSpec rope{.theta = config.positive(in + "rope_theta", config.positive(keys.theta, 10000)),
                .rotary_fraction = config.positive(in + kPartial, config.positive(kPartial, 1)),
                .scaling = read_type(config, in, /*is_required=*/has_older_form)};
  if (rope.rotary_fraction > 1) config.refuse(std::string(kPartial) + " must be at most 1");
  read_scaling(config, in, shape, rope);
  return rope;
}

void write_rope(const RopeSpec& rope, const ModelShape& shape, Json& config, const RopeKeys& keys) {
  Json parameters = describe_scaling(rope, shape);
  if (rope.scaling != RopeScaling::kNone && !keys.scaling.empty())
    config[keys.scaling] = parameters;
  parameters["rope_theta"] = config[keys.theta] = rope.theta;
  if (keys.may_be_partial) parameters[kPartial] = config[kPartial] = rope.rotary_fraction;
  config[Json::json_pointer("/" + keys.parameters)] = parameters;
}

}  // namespace trainyard::models
