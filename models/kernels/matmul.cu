#include <cublasLt.h>

#include <algorithm>
#include <stdexcept>
#include <string>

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

}  // namespace

// Column-major, the product is out' = b' a', so b is cuBLAS's first operand.
void matmul(Launch launch, const Matmul& product, void* workspace) {
  const cudaDataType_t type = cuda_type(launch.type);
  auto a = layout(type, product.rows, product.depth, product.a_transposed);
  auto b = layout(type, product.depth, product.columns, product.b_transposed);
  auto out = layout(product.fp32_out ? CUDA_R_32F : type, product.rows, product.columns, false);
  const void* addend = product.addend == nullptr ? product.out : product.addend;

  cublasLtMatmulDescOpaque_t operation;
  check(cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  set(operation, CUBLASLT_MATMUL_DESC_TRANSA, product.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(operation, CUBLASLT_MATMUL_DESC_TRANSB, product.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (product.bias != nullptr) {
    set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
  }

  cublasLtMatmulPreferenceOpaque_t preference;
  check(cublasLtMatmulPreferenceInit(&preference));
  set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{kMatmulWorkspaceBytes});
  if (!product.fp32_out && launch.type != Type::kFloat32) {  // split sums stay in fp32
    set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(product.b));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(product.a));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(addend));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(product.out));

  cublasLtMatmulHeuristicResult_t choice;
  int found = 0;
  check(cublasLtMatmulAlgoGetHeuristic(handle(), &operation, &b, &a, &out, &out, &preference, 1,
                                       &choice, &found));
  if (found == 0) check(CUBLAS_STATUS_NOT_SUPPORTED);

  const float alpha = 1.0F;
  const float beta = product.addend == nullptr ? 0.0F : 1.0F;
  check(cublasLtMatmul(handle(), &operation, &alpha, product.b, &b, product.a, &a, &beta, addend,
                       &out, product.out, &out, &choice.algo, workspace, kMatmulWorkspaceBytes,
                       launch.stream));
}

}  // namespace trainyard::kernels
