#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "models/kernels/dispatch.cuh"
#include "models/kernels/matmul.h"

namespace trainyard::kernels {
namespace {

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(std::string("cuBLASLt failed: ") + cublasLtGetStatusString(status));
  }
}

// One process uses one GPU. Never destroyed: CUDA may be gone by the time statics are.
cublasLtHandle_t handle() {
  static const cublasLtHandle_t shared = [] {
    cublasLtHandle_t created = nullptr;
    check(cublasLtCreate(&created));
    return created;
  }();
  return shared;
}

cudaDataType_t cuda_type(Type type) {
  return type == Type::kFloat32 ? CUDA_R_32F : type == Type::kBFloat16 ? CUDA_R_16BF : CUDA_R_16F;
}

template <class Value>
void set(cublasLtMatrixLayoutOpaque_t& matrix, cublasLtMatrixLayoutAttribute_t key, Value value) {
  check(cublasLtMatrixLayoutSetAttribute(&matrix, key, &value, sizeof(value)));
}

// cuBLAS is column-major: it sees each of our matrices transposed.
cublasLtMatrixLayoutOpaque_t layout(cudaDataType_t type, std::int64_t batch, std::int64_t rows,
                                    std::int64_t columns, bool transposed,
                                    std::int64_t stride = 0) {
  if (transposed) std::swap(rows, columns);
  if (stride == 0) stride = columns;
  cublasLtMatrixLayoutOpaque_t described;
  check(cublasLtMatrixLayoutInit(&described, type, columns, rows, stride));
  if (batch == 1) return described;
  set(described, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
  set(described, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * stride);
  return described;
}

template <class Value>
void set(cublasLtMatmulDescOpaque_t& operation, cublasLtMatmulDescAttributes_t key, Value value) {
  check(cublasLtMatmulDescSetAttribute(&operation, key, &value, sizeof(value)));
}

template <class Value>
void set(cublasLtMatmulPreferenceOpaque_t& preference, cublasLtMatmulPreferenceAttributes_t key,
         Value value) {
  check(cublasLtMatmulPreferenceSetAttribute(&preference, key, &value, sizeof(value)));
}

std::uint32_t alignment(const void* pointer) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(pointer) | 256U;
  return static_cast<std::uint32_t>(address & (~address + 1));
}

constexpr int kMostCandidates = 8;

// nvcc 13.0 crashes on a container of cuBLASLt's own unnamed structs.
struct Algorithm {
  cublasLtMatmulAlgo_t algo;
};

// On Hopper, cuBLAS 13.1's kernels whose clusters span both sides of the output can end in a launch
// failure when the GPU switches between processes. Plain torch.baddbmm shows it within seconds.
bool survives_context_switches(const Algorithm& algorithm) {
  static const bool is_hopper = device_attribute(cudaDevAttrComputeCapabilityMajor) == 9;
  if (!is_hopper) return true;
  std::uint16_t cluster = CUBLASLT_CLUSTER_SHAPE_AUTO;
  check(cublasLtMatmulAlgoConfigGetAttribute(&algorithm.algo, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID,
                                             &cluster, sizeof(cluster), nullptr));
  constexpr std::array kInOneLine{CUBLASLT_CLUSTER_SHAPE_AUTO,  CUBLASLT_CLUSTER_SHAPE_1x1x1,
                                  CUBLASLT_CLUSTER_SHAPE_2x1x1, CUBLASLT_CLUSTER_SHAPE_1x2x1,
                                  CUBLASLT_CLUSTER_SHAPE_4x1x1, CUBLASLT_CLUSTER_SHAPE_1x4x1};
  return std::ranges::count(kInOneLine, cluster) > 0;
}

struct Event {
  Event() { kernels::check(cudaEventCreate(&handle), "cudaEventCreate"); }
  Event(const Event&) = delete;
  ~Event() { cudaEventDestroy(handle); }

  cudaEvent_t handle = nullptr;
};

// A GEMM in cuBLASLt's terms. Column-major it is out' = b' a', so b is the first operand.
class Problem {
 public:
  Problem(Launch launch, const Matmul& gemm, void* workspace)
      : launch_(launch),
        gemm_(gemm),
        workspace_(workspace),
        addend_(gemm.addend == nullptr ? gemm.out : gemm.addend) {
    const cudaDataType_t type = cuda_type(launch.type);
    const bool fp8 = gemm.a_scale != nullptr;
    const cudaDataType_t a_in_fp8 = gemm.a_is_gradient ? CUDA_R_8F_E5M2 : CUDA_R_8F_E4M3;
    a_ = layout(fp8 ? a_in_fp8 : type, gemm.batch, gemm.rows, gemm.depth, gemm.a_transposed);
    b_ = layout(fp8 ? CUDA_R_8F_E4M3 : type, gemm.batch, gemm.depth, gemm.columns,
                gemm.b_transposed, gemm.b_stride);
    out_ = layout(gemm.fp32_out ? CUDA_R_32F : type, gemm.batch, gemm.rows, gemm.columns, false);

    check(cublasLtMatmulDescInit(&operation_, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    set(operation_, CUBLASLT_MATMUL_DESC_TRANSA, gemm.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(operation_, CUBLASLT_MATMUL_DESC_TRANSB, gemm.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (gemm.bias != nullptr) {
      set(operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      set(operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, gemm.bias);
    }
    if (gemm.factors != nullptr)
      set(operation_, CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_DEVICE);
    if (!fp8) return;
    set(operation_, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, &gemm.b_scale->unit);
    set(operation_, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, &gemm.a_scale->unit);
    // Sums that stay in the tensor cores keep about 14 bits, too few for a weight's gradient,
    // which sums over all tokens.
    set(operation_, CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{!gemm.fp32_out});
  }

  GemmAutotuner::Shape shape() const {
    const Matmul& p = gemm_;
    return {p.rows,
            p.columns,
            p.depth,
            p.batch,
            p.b_stride,
            static_cast<int>(launch_.type),
            p.a_transposed,
            p.b_transposed,
            p.bias != nullptr,
            p.addend != nullptr,
            p.factors != nullptr,
            p.fp32_out,
            p.a_scale != nullptr,
            p.a_is_gradient,
            alignment(p.a),
            alignment(p.b),
            alignment(addend_),
            alignment(p.out)};
  }

  // The likeliest to be fast comes first.
  std::vector<Algorithm> candidates(int most) {
    cublasLtMatmulPreferenceOpaque_t preference;
    check(cublasLtMatmulPreferenceInit(&preference));
    set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{kMatmulWorkspaceBytes});
    if (!gemm_.fp32_out && launch_.type != Type::kFloat32) {  // split sums stay in fp32
      set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
          std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    }
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(gemm_.b));
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(gemm_.a));
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(addend_));
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(gemm_.out));

    std::array<cublasLtMatmulHeuristicResult_t, kMostCandidates> results;
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle(), &operation_, &b_, &a_, &out_, &out_, &preference,
                                         most, results.data(), &found));
    if (found == 0) check(CUBLAS_STATUS_NOT_SUPPORTED);
    std::vector<Algorithm> algorithms;
    for (int index = 0; index < found; ++index) {
      const Algorithm algorithm{results[index].algo};
      if (survives_context_switches(algorithm)) algorithms.push_back(algorithm);
    }
    if (!algorithms.empty()) return algorithms;
    return most < kMostCandidates ? candidates(kMostCandidates)
                                  : std::vector{with_clusters_in_one_line({results[0].algo})};
  }

  cublasStatus_t run(const cublasLtMatmulAlgo_t& algorithm) {
    const float on_host[] = {gemm_.alpha, gemm_.addend == nullptr ? 0.0F : gemm_.beta};
    const float* factors = gemm_.factors == nullptr ? on_host : gemm_.factors;
    return cublasLtMatmul(handle(), &operation_, factors, gemm_.b, &b_, gemm_.a, &a_, factors + 1,
                          addend_, &out_, gemm_.out, &out_, &algorithm, workspace_,
                          kMatmulWorkspaceBytes, launch_.stream);
  }

  // The least of a few runs, after one that loads the kernel.
  float milliseconds(const cublasLtMatmulAlgo_t& algorithm) {
    constexpr int kRuns = 3;
    const std::array<Event, kRuns + 1> marks{};
    for (const Event& mark : marks) {
      if (run(algorithm) != CUBLAS_STATUS_SUCCESS) return INFINITY;
      kernels::check(cudaEventRecord(mark.handle, launch_.stream), "cudaEventRecord");
    }
    kernels::check(cudaEventSynchronize(marks.back().handle), "timing a GEMM");
    float least = INFINITY;
    for (int index = 0; index < kRuns; ++index) {
      float time = 0.0F;
      kernels::check(cudaEventElapsedTime(&time, marks[index].handle, marks[index + 1].handle),
                     "reading a time");
      least = std::min(least, time);
    }
    return least;
  }

 private:
  // Unchanged if cuBLASLt has no such kernel.
  Algorithm with_clusters_in_one_line(const Algorithm& algorithm) {
    Algorithm changed = algorithm;
    const std::uint16_t cluster = CUBLASLT_CLUSTER_SHAPE_2x1x1;
    check(cublasLtMatmulAlgoConfigSetAttribute(&changed.algo, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID,
                                               &cluster, sizeof(cluster)));
    cublasLtMatmulHeuristicResult_t result;
    const bool exists = cublasLtMatmulAlgoCheck(handle(), &operation_, &b_, &a_, &out_, &out_,
                                                &changed.algo, &result) == CUBLAS_STATUS_SUCCESS &&
                        result.workspaceSize <= kMatmulWorkspaceBytes;
    return exists ? changed : algorithm;
  }

  Launch launch_;
  Matmul gemm_;
  void* workspace_;
  const void* addend_;
  cublasLtMatmulDescOpaque_t operation_;
  cublasLtMatrixLayoutOpaque_t a_, b_, out_;
};

cublasLtMatmulAlgo_t fastest(Problem& problem) {
  constexpr float kClearlyFaster = 0.96F;  // on zeros, small leads mislead
  const auto candidates = problem.candidates(kMostCandidates);
  cublasLtMatmulAlgo_t best = candidates[0].algo;
  float least = INFINITY;
  for (const auto& candidate : candidates) {
    const float time = problem.milliseconds(candidate.algo);
    if (time >= kClearlyFaster * least) continue;
    least = time;
    best = candidate.algo;
  }
  return best;
}

}  // namespace

void matmul(Launch launch, const Matmul& gemm, void* workspace, GemmAutotuner* autotuner) {
  cublasLtMatmulAlgo_t algorithm;
  static_assert(sizeof(algorithm) == sizeof(GemmAutotuner::Algorithm));
  Problem problem(launch, gemm, workspace);
  const GemmAutotuner::Shape shape = problem.shape();
  if (autotuner != nullptr && autotuner->fastest.contains(shape)) {
    std::memcpy(&algorithm, autotuner->fastest[shape].data(), sizeof(algorithm));
  } else if (autotuner != nullptr && static_cast<double>(gemm.rows * gemm.columns * gemm.depth) <=
                                         autotuner->measures_up_to) {
    algorithm = fastest(problem);
    std::memcpy(autotuner->fastest[shape].data(), &algorithm, sizeof(algorithm));
  } else {
    algorithm = problem.candidates(1)[0].algo;
  }
  check(problem.run(algorithm));
}

}  // namespace trainyard::kernels
