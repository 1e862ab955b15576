#include "models/kernels/hopper/attention.cuh"

// With P = softmax(scale Q K') and delta = the row sums of dO * O:
//   dS = P * (dO V' - delta),  dQ = scale dS K,  dK = scale dS' Q,  dV = P' dO.
// One kernel sums over the keys and another over the queries, and each computes dS for itself. That
// is seven GEMMs where five would do, but no gradient is summed in memory: there is no fp32 buffer
// to clear and to convert, and the order of the sums is fixed.
namespace trainyard::kernels::hopper {
namespace {

// Each is [heads, padded tokens].
struct RowStatistics {
  const float* log_sum_exp;
  float* delta;
};

// It also finds delta, and so runs first.
template <int kWidth>
struct QueryGradient {
  static constexpr bool kOfKeys = false;
  static constexpr int kStep = kWidth == 64 ? 128 : 64;  // as the registers allow
  CUtensorMap query, key, value, output, doutput;
  Work work;
  RowStatistics statistics;
  StridedRows dquery;

  struct Rows {
    Tile<kAttentionTile, kWidth> query, output, doutput;
    std::int32_t reach[kAttentionTile];
    float log_sum_exp[kAttentionTile];
    static constexpr int kBytes = 3 * sizeof(query) + 2 * sizeof(reach);
  };
  struct Columns {
    Tile<kStep, kWidth> key, value;
    static constexpr int kBytes = 2 * sizeof(key);
  };

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __device__ std::int64_t at(Place place) const {
    return place.head * work.schedule.padded() + place.token;
  }
  __device__ void load(Rows& rows, Place place, Barrier& done) const {
    rows.query.load(query, place.head, place.token, done);
    rows.output.load(output, place.head, place.token, done);
    rows.doutput.load(doutput, place.head, place.token, done);
    copy_array(rows.reach, work.schedule.queries.reach + place.token, done);
    copy_array(rows.log_sum_exp, statistics.log_sum_exp + at(place), done);
  }
  __device__ void load(Columns& columns, Place place, Barrier& done) const {
    columns.key.load(key, place.head, place.token, done);
    columns.value.load(value, place.head, place.token, done);
  }

  // What a thread keeps of a tile.
  struct Kept {
    Fragment<kWidth> query, doutput;
    Visible visible;
    float log_sum_exp[2], delta[2];
  };

  __device__ Kept begin(const Rows& rows, Place place) const {
    Kept kept{rows.query.fragment(), rows.doutput.fragment(),
              visible_from<kOfKeys>(rows.reach, place.token)};
    const Fragment<kWidth> outputs = rows.output.fragment();
#pragma unroll
    for (int i = 0; i < kWidth / 4; ++i) {
      const std::uint32_t a = outputs.words[i];
      const std::uint32_t b = kept.doutput.words[i];
      kept.delta[i % 2] += __uint_as_float(a << 16U) * __uint_as_float(b << 16U);
      kept.delta[i % 2] += __uint_as_float(a & 0xFFFF0000U) * __uint_as_float(b & 0xFFFF0000U);
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      kept.log_sum_exp[r] = rows.log_sum_exp[thread_row(r)];
      kept.delta[r] = row_reduce<Sum>(kept.delta[r]);
      if (thread_column() == 0) statistics.delta[at(place) + thread_row(r)] = kept.delta[r];
    }
    return kept;
  }

  __device__ void run(Steps<QueryGradient>& steps) const {
    const float scale = work.scale * kLog2E;
    Kept kept{};
    Fragment<kStep> dscores{};
    Accumulator<kWidth> sums{};
    Place place{-1, 0};
    for (;; steps.next()) {
      const Step step = steps.wait();
      if (step.begins && !step.stops) {
        kept = begin(steps.rows(), step.rows);
        steps.release_rows();
      }
      Accumulator<kStep> scores, upstream;
      pin(kept.query);
      pin(kept.doutput);
      steps.begin_turn();
      start_weighted_sum(sums, dscores, steps.earlier_columns().key);
      start_scores(scores, [&](int k) { return kept.query.step(k); }, steps.columns().key);
      wgmma_wait<1>();  // which frees the registers of dscores
      pin(sums);
      start_scores(upstream, [&](int k) { return kept.doutput.step(k); }, steps.columns().value);
      steps.end_turn();
      steps.release_earlier_columns();

      wgmma_wait<1>();
      pin(scores);
      kept.visible.hide_others(scores, step.column);
#pragma unroll
      for (int i = 0; i < scores.kSize; ++i)
        scores[i] = fast_exp2(fmaf(scores[i], scale, -kept.log_sum_exp[row_of(i)]));
      steps.wait_for_all_gemms();
      pin(upstream);
#pragma unroll
      for (int i = 0; i < scores.kSize; ++i) scores[i] *= upstream[i] - kept.delta[row_of(i)];
      dscores = rounded(scores);

      if (!step.begins) continue;
#pragma unroll
      for (int r = 0; r < 2 && place.token >= 0; ++r)
        store_row(sums, r, work.scale, dquery, place, work.schedule.tokens);
      if (step.stops) return;
      place = step.rows;
      sums = {};
    }
  }
#endif
};

// The scores are transposed here. A tile's steps go through all the query heads of its group.
template <int kWidth>
struct KeyValueGradient {
  static constexpr bool kOfKeys = true;
  static constexpr int kStep = kWidth == 64 ? 128 : 64;
  CUtensorMap query, key, value, doutput;
  Work work;
  RowStatistics statistics;
  StridedRows dkey, dvalue;

  struct Rows {
    Tile<kAttentionTile, kWidth> key, value;
    std::int32_t reach[kAttentionTile];
    static constexpr int kBytes = 2 * sizeof(key) + sizeof(reach);
  };
  struct Columns {
    Tile<kStep, kWidth> query, doutput;
    float log_sum_exp[kStep];
    float delta[kStep];
    static constexpr int kBytes = 2 * sizeof(query) + 2 * sizeof(delta);
  };

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __device__ void load(Rows& rows, Place place, Barrier& done) const {
    rows.key.load(key, place.head, place.token, done);
    rows.value.load(value, place.head, place.token, done);
    copy_array(rows.reach, work.schedule.keys.reach + place.token, done);
  }
  __device__ void load(Columns& columns, Place place, Barrier& done) const {
    const std::int64_t at = place.head * work.schedule.padded() + place.token;
    columns.query.load(query, place.head, place.token, done);
    columns.doutput.load(doutput, place.head, place.token, done);
    copy_array(columns.log_sum_exp, statistics.log_sum_exp + at, done);
    copy_array(columns.delta, statistics.delta + at, done);
  }

  // For the column of an accumulator's value i.
  __device__ static float of_column(const float* values, int i) {
    const float2 pair = reinterpret_cast<const float2*>(values + i / 4 * 8)[threadIdx.x % 4];
    return i % 2 == 0 ? pair.x : pair.y;
  }

  __device__ void run(Steps<KeyValueGradient>& steps) const {
    const float scale = work.scale * kLog2E;
    Fragment<kStep> weights{}, dscores{};
    Accumulator<kWidth> key_sums{}, value_sums{};
    Place place{-1, 0};
    for (;; steps.next()) {
      const Step step = steps.wait();
      const Rows& rows = steps.rows();
      const Columns& columns = steps.columns();
      Accumulator<kStep> scores, upstream;
      // Each of the scores takes the registers that a sum has just freed.
      steps.begin_turn();
      start_weighted_sum(value_sums, weights, steps.earlier_columns().doutput);
      start_weighted_sum(key_sums, dscores, steps.earlier_columns().query);
      wgmma_wait<1>();
      pin(value_sums);
      start_scores(
          scores, [&](int k) { return rows.key.over_width(k, steps.group_row()); }, columns.query);
      wgmma_wait<1>();
      pin(key_sums);
      start_scores(
          upstream, [&](int k) { return rows.value.over_width(k, steps.group_row()); },
          columns.doutput);
      steps.end_turn();
      steps.release_earlier_columns();

      const Visible visible = visible_from<kOfKeys>(rows.reach, step.rows.token);
      wgmma_wait<1>();
      pin(scores);
      visible.hide_others(scores, step.column);
#pragma unroll
      for (int i = 0; i < scores.kSize; ++i)
        scores[i] = fast_exp2(fmaf(scores[i], scale, -of_column(columns.log_sum_exp, i)));
      steps.wait_for_all_gemms();
      pin(upstream);
      if (step.ends) steps.release_rows();
#pragma unroll
      for (int i = 0; i < scores.kSize; ++i)
        upstream[i] = scores[i] * (upstream[i] - of_column(columns.delta, i));
      weights = rounded(scores);
      dscores = rounded(upstream);

      if (!step.begins) continue;
#pragma unroll
      for (int r = 0; r < 2 && place.token >= 0; ++r) {
        store_row(key_sums, r, work.scale, dkey, place, work.schedule.tokens);
        store_row(value_sums, r, 1.0F, dvalue, place, work.schedule.tokens);
      }
      if (step.stops) return;
      place = step.rows;
      key_sums = {};
      value_sums = {};
    }
  }
#endif
};

}  // namespace

void attention_backward(Launch launch, const Attention& attention, const void* doutput,
                        const StridedHeads& gradients, float* scratch) {
  const HeadLayout& layout = attention.layout;
  const StridedHeads& heads = attention.heads;
  const RowStatistics statistics{attention.log_sum_exp, scratch};
  const std::int64_t width = std::int64_t{layout.heads} * layout.head_width;
  const StridedRows upstream{const_cast<void*>(doutput), width};
  const auto like_queries = [&](StridedRows rows, int height) {
    return map_of_heads(rows, layout, layout.heads, height);
  };
  const auto like_keys = [&](StridedRows rows, int height) {
    return map_of_heads(rows, layout, layout.kv_heads, height);
  };
  for_head_width(layout.head_width, [&]<int kWidth>() {
    using First = QueryGradient<kWidth>;
    using Second = KeyValueGradient<kWidth>;
    attend("attention's query gradient", launch,
           First{like_queries(heads.query, kAttentionTile), like_keys(heads.key, First::kStep),
                 like_keys(heads.value, First::kStep),
                 like_queries({attention.output, width}, kAttentionTile),
                 like_queries(upstream, kAttentionTile), work_for(attention, layout.heads),
                 statistics, gradients.query});
    attend(
        "attention's key and value gradients", launch,
        Second{like_queries(heads.query, Second::kStep), like_keys(heads.key, kAttentionTile),
               like_keys(heads.value, kAttentionTile), like_queries(upstream, Second::kStep),
               work_for(attention, layout.kv_heads), statistics, gradients.key, gradients.value});
  });
}

}  // namespace trainyard::kernels::hopper
