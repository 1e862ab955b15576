#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <map>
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

// cuBLAS is column-major: it sees each of our matrices transposed.
cublasLtMatrixLayoutOpaque_t layout(cudaDataType_t type, std::int64_t rows, std::int64_t columns,
                                    bool transposed) {
  if (transposed) std::swap(rows, columns);
  cublasLtMatrixLayoutOpaque_t described;
  check(cublasLtMatrixLayoutInit(&described, type, columns, rows, columns));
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

// A product in cuBLASLt's terms. Column-major it is out' = b' a', so b is the first operand.
class Problem {
 public:
  using Key = std::array<std::int64_t, 15>;

  Problem(Launch launch, const Matmul& product, void* workspace)
      : launch_(launch),
        product_(product),
        workspace_(workspace),
        addend_(product.addend == nullptr ? product.out : product.addend) {
    const cudaDataType_t type = cuda_type(launch.type);
    const bool fp8 = product.a_scale != nullptr;
    const cudaDataType_t a_in_fp8 = product.a_is_gradient ? CUDA_R_8F_E5M2 : CUDA_R_8F_E4M3;
    a_ = layout(fp8 ? a_in_fp8 : type, product.rows, product.depth, product.a_transposed);
    b_ = layout(fp8 ? CUDA_R_8F_E4M3 : type, product.depth, product.columns, product.b_transposed);
    out_ = layout(product.fp32_out ? CUDA_R_32F : type, product.rows, product.columns, false);

    check(cublasLtMatmulDescInit(&operation_, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    set(operation_, CUBLASLT_MATMUL_DESC_TRANSA, product.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(operation_, CUBLASLT_MATMUL_DESC_TRANSB, product.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (product.bias != nullptr) {
      set(operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      set(operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
    }
    if (!fp8) return;
    set(operation_, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, &product.b_scale->unit);
    set(operation_, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, &product.a_scale->unit);
    // Sums that stay in the tensor cores keep about 14 bits, too few for a weight's gradient,
    // which sums over all tokens.
    set(operation_, CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{!product.fp32_out});
  }

  Key key() const {
    const Matmul& p = product_;
    return {p.rows,
            p.columns,
            p.depth,
            static_cast<int>(launch_.type),
            p.a_transposed,
            p.b_transposed,
            p.bias != nullptr,
            p.addend != nullptr,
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
    if (!product_.fp32_out && launch_.type != Type::kFloat32) {  // split sums stay in fp32
      set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
          std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    }
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(product_.b));
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(product_.a));
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(addend_));
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(product_.out));

    std::array<cublasLtMatmulHeuristicResult_t, kMostCandidates> results;
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle(), &operation_, &b_, &a_, &out_, &out_, &preference,
                                         most, results.data(), &found));
    if (found == 0) check(CUBLAS_STATUS_NOT_SUPPORTED);
    std::vector<Algorithm> algorithms;
    for (int index = 0; index < found; ++index) algorithms.push_back({results[index].algo});
    return algorithms;
  }

  cublasStatus_t run(const cublasLtMatmulAlgo_t& algorithm) {
    const float alpha = 1.0F;
    const float beta = product_.addend == nullptr ? 0.0F : 1.0F;
    return cublasLtMatmul(handle(), &operation_, &alpha, product_.b, &b_, product_.a, &a_, &beta,
                          addend_, &out_, product_.out, &out_, &algorithm, workspace_,
                          kMatmulWorkspaceBytes, launch_.stream);
  }

  // The least of a few runs, after one that loads the kernel.
  float milliseconds(const cublasLtMatmulAlgo_t& algorithm) {
    constexpr int kRuns = 3;
    static const auto marks = [] {
      std::array<cudaEvent_t, kRuns + 1> events;
      for (cudaEvent_t& event : events) kernels::check(cudaEventCreate(&event), "cudaEventCreate");
      return events;
    }();
    for (const cudaEvent_t mark : marks) {
      if (run(algorithm) != CUBLAS_STATUS_SUCCESS) return INFINITY;
      kernels::check(cudaEventRecord(mark, launch_.stream), "cudaEventRecord");
    }
    kernels::check(cudaEventSynchronize(marks.back()), "timing a product");
    float least = INFINITY;
    for (int index = 0; index < kRuns; ++index) {
      float time = 0.0F;
      kernels::check(cudaEventElapsedTime(&time, marks[index], marks[index + 1]), "reading a time");
      least = std::min(least, time);
    }
    return least;
  }

 private:
  Launch launch_;
  Matmul product_;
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

bool is_timing = false;

}  // namespace

void time_new_matmuls(bool on) { is_timing = on; }

void matmul(Launch launch, const Matmul& product, void* workspace) {
  static std::map<Problem::Key, Algorithm> timed;
  Problem problem(launch, product, workspace);
  auto known = timed.find(problem.key());
  if (known == timed.end() && is_timing)
    known = timed.emplace(problem.key(), Algorithm{fastest(problem)}).first;
  check(problem.run(known == timed.end() ? problem.candidates(1)[0].algo : known->second.algo));
}

}  // namespace trainyard::kernels
