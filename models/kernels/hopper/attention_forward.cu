#include "models/kernels/hopper/attention.cuh"

namespace trainyard::kernels::hopper {
namespace {

// Online softmax: the exponentials are measured from the largest score so far, and what has been
// summed is scaled down when that grows.
template <int kWidth>
struct Forward {
  static constexpr bool kOfKeys = false;
  static constexpr int kStep = kAttentionTile;
  CUtensorMap query, key, value;
  Work work;
  StridedRows output;
  float* log_sum_exp;

  struct Rows {
    Tile<kAttentionTile, kWidth> query;
    std::int32_t reach[kAttentionTile];
    static constexpr int kBytes = sizeof(query) + sizeof(reach);
  };
  struct Columns {
    Tile<kStep, kWidth> key, value;
    static constexpr int kBytes = 2 * sizeof(key);
  };

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __device__ void load(Rows& rows, Place place, Barrier& done) const {
    rows.query.load(query, place.head, place.token, done);
    copy_array(rows.reach, work.schedule.queries.reach + place.token, done);
  }
  __device__ void load(Columns& columns, Place place, Barrier& done) const {
    columns.key.load(key, place.head, place.token, done);
    columns.value.load(value, place.head, place.token, done);
  }

  // For the thread's two rows. The sums are of its own columns only.
  struct Statistics {
    float largest[2], sum[2];
  };

  // Turns the scores into their exponentials, and gives the factors for the earlier sums.
  __device__ void exponentiate(Accumulator<kStep>& scores, Statistics& after,
                               float (&shrink)[2]) const {
    const float scale = work.scale * kLog2E;
    const Statistics before = after;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      // Two chains, as each operation must wait for the one before.
      float2 largest{scores[2 * r], scores[2 * r + 1]};
#pragma unroll
      for (int i = 4 + 2 * r; i < scores.kSize; i += 4)
        largest = {fmaxf(largest.x, scores[i]), fmaxf(largest.y, scores[i + 1])};
      after.largest[r] =
          fmaxf(before.largest[r], scale * row_reduce<Max>(fmaxf(largest.x, largest.y)));
      shrink[r] = fast_exp2(before.largest[r] - after.largest[r]);
      after.sum[r] *= shrink[r];
    }
#pragma unroll
    for (int i = 0; i < scores.kSize; ++i) {
      scores[i] = fast_exp2(fmaf(scores[i], scale, -after.largest[row_of(i)]));
      after.sum[row_of(i)] += scores[i];
    }
  }

  __device__ void finish(Place place, const Accumulator<kWidth>& sums,
                         const Statistics& statistics) const {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const float sum = row_reduce<Sum>(statistics.sum[r]);
      store_row(sums, r, __fdividef(1.0F, sum), output, place, work.schedule.tokens);
      if (thread_column() == 0) {
        log_sum_exp[place.head * work.schedule.padded() + place.token + thread_row(r)] =
            statistics.largest[r] + __log2f(sum);
      }
    }
  }

  __device__ void run(Steps<Forward>& steps) const {
    constexpr Statistics kNothing{{-INFINITY, -INFINITY}, {0, 0}};
    Fragment<kWidth> queries{};
    Fragment<kStep> weights{};
    Accumulator<kWidth> sums{};
    Statistics statistics = kNothing;
    Visible visible{};
    Place place{-1, 0};
    for (;; steps.next()) {
      const Step step = steps.wait();
      if (step.begins && !step.stops) {
        queries = steps.rows().query.fragment();
        visible = visible_from<kOfKeys>(steps.rows().reach, step.rows.token);
        steps.release_rows();
      }
      Accumulator<kStep> scores;
      pin(queries);
      steps.begin_turn();
      start_scores(scores, [&](int k) { return queries.step(k); }, steps.columns().key);
      start_weighted_sum(sums, weights, steps.earlier_columns().value);
      steps.end_turn();

      wgmma_wait<1>();
      pin(scores);
      visible.hide_others(scores, step.column);
      float shrink[2];
      Statistics next = statistics;
      if (step.begins) next = kNothing;
      exponentiate(scores, next, shrink);
      pin(scores);
      steps.wait_for_all_gemms();
      pin(sums);
      steps.release_earlier_columns();

      if (step.begins) {
        if (place.token >= 0) finish(place, sums, statistics);
        if (step.stops) return;
        place = step.rows;
        sums = {};
      } else {
#pragma unroll
        for (int i = 0; i < sums.kSize; ++i) sums[i] *= shrink[row_of(i)];
      }
      statistics = next;
      weights = rounded(scores);
    }
  }
#endif
};

}  // namespace

void attention_forward(Launch launch, const Attention& attention) {
  const HeadLayout& layout = attention.layout;
  const StridedHeads& heads = attention.heads;
  for_head_width(layout.head_width, [&]<int kWidth>() {
    attend("attention_forward", launch,
           Forward<kWidth>{map_of_heads(heads.query, layout, layout.heads, kAttentionTile),
                           map_of_heads(heads.key, layout, layout.kv_heads, kAttentionTile),
                           map_of_heads(heads.value, layout, layout.kv_heads, kAttentionTile),
                           work_for(attention, layout.heads),
                           {attention.output, std::int64_t{layout.heads} * kWidth},
                           attention.log_sum_exp});
  });
}

}  // namespace trainyard::kernels::hopper
