#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <vector>

// The normalizers and pre-tokenizers of a tokenizer.json: what happens to text before BPE.
namespace trainyard::data {

struct Stretch {
  enum class Place : std::uint8_t {
    kFirst,      // it starts the text
    kContinued,  // it starts a piece that goes on from another
    kLater,
  };

  std::string_view text;
  Place place = Place::kLater;
};

using StretchSink = std::function<void(Stretch)>;
// Passes on the stretches that one becomes.
using TextStep = std::function<void(Stretch, const StretchSink&)>;

TextStep read_normalizer(const nlohmann::json& normalizer);
TextStep read_pre_tokenizer(const nlohmann::json& pre_tokenizer);

// Whether a Metaspace step, of either direction, is about a leading space.
bool metaspace_adds_space(const nlohmann::json& metaspace);

}  // namespace trainyard::data
