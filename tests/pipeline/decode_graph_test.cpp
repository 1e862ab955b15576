#include "pipeline/generate/decode_graph.h"

#include "tests/support/learners.h"
#include "tests/support/tensors.h"

namespace trainyard {
namespace {

class DecodeGraphs : public PlacedTest {};
TRAINYARD_TEST_ON(gpu_placements(), DecodeGraphs);

TEST_P(DecodeGraphs, LogitsEqualThoseOfTheWholePrefix) {
  using models::KvCache;
  for (const std::string& family : models::model_types()) {
    models::ModelSpec spec = awkward_spec(family);
    spec.context = 1000;  // so many keys are split between thread blocks
    models::LanguageModel model(spec, GetParam(), models::Purpose::kInference);
    randomize(model);
    const data::Batch texts = examples_of(spec, {1000, 1000, 1000, 1000, 1000});
    const auto start_of = [&](std::int64_t slot, std::int64_t count) {
      return std::span(texts[slot].inputs).first(count);
    };
    KvCache cache(spec.layers, 6);
    const std::array prompts{start_of(0, 890), start_of(1, 1), start_of(2, 63), start_of(3, 300),
                             start_of(4, 7)};
    std::ignore = model.next_logits(cache, 0, prompts);

    // Sequences end, with and without a new padded size, and the cache grows past 896 tokens.
    DecodeGraph graph(model, cache);
    for (const std::int64_t running : {5, 5, 5, 4, 4, 3, 3, 3, 1, 1, 1}) {
      for (std::int64_t slot = running; slot < cache.slots(); ++slot) cache.set_length(slot, 0);
      cache.reserve(cache.longest() + 1);
      std::vector<KvCache::Tokens> rows;
      std::vector<at::Tensor> expected;
      for (std::int64_t slot = 0; slot < running; ++slot) {
        const std::array whole{start_of(slot, cache.length(slot) + 1)};
        rows.push_back(whole[0].last(1));
        KvCache empty(spec.layers, 1);
        expected.push_back(model.next_logits(empty, 0, whole));
      }
      EXPECT_TRUE(
          Close(graph.next_logits(rows), at::cat(expected), type() == at::kFloat ? 1e-4 : 3e-2))
          << family << " at length " << cache.longest();
    }
  }
}

}  // namespace
}  // namespace trainyard
