// Stands in for the .cu files in a build without CUDA, where no op chooses a kernel.
#include <stdexcept>

#include "models/kernels/activation.h"
#include "models/kernels/adamw.h"
#include "models/kernels/column_sum.h"
#include "models/kernels/cross_entropy.h"
#include "models/kernels/dropout.h"
#include "models/kernels/embedding.h"
#include "models/kernels/heads.h"
#include "models/kernels/hopper/attention.h"
#include "models/kernels/hopper/available.h"
#include "models/kernels/hopper/gemm.h"
#include "models/kernels/materialize.h"
#include "models/kernels/matmul.h"
#include "models/kernels/norm.h"
#include "models/kernels/qk_norm.h"
#include "models/kernels/transpose.h"

namespace trainyard::kernels {
namespace {

[[noreturn]] void absent() { throw std::logic_error("this build has no CUDA kernels"); }

}  // namespace

void adamw_step(Launch, AdamWBuffers, AdamWOptions, const StepInputs*, StepState*) { absent(); }
void bias_gelu_forward(Launch, Extent, const void*, const void*, Output) { absent(); }
void bias_gelu_backward(Launch, Extent, const void*, const void*, const void*, Output, ColumnSum) {
  absent();
}
bool can_fold(Type) { return false; }
void cast(Launch, Extent, const void*, Output, ColumnSum) { absent(); }
void column_sum(Launch, Extent, const void*, ColumnSum) { absent(); }
void cross_entropy(Launch, Extent, std::int64_t, void*, const std::int32_t*, const float*, float*) {
  absent();
}
void dequantize(Launch, Extent, Nf4Matrix, LowRankUpdate, void*) { absent(); }
void dropout(Launch, Extent, DropoutMask, const void*, const void*, void*) { absent(); }
void embedding_forward(Launch, Extent, Lookup, const void*, const void*, void*) { absent(); }
void embedding_backward(Launch, Extent, Lookup, const void*, float*, float*) { absent(); }
void fold(Launch, Extent, const void*, LowRankUpdate, void*) { absent(); }
void glu_forward(Launch, Extent, Gate, const void*, Output) { absent(); }
void glu_backward(Launch, Extent, Gate, const void*, const void*, Output) { absent(); }
void join_heads_backward(Launch, HeadLayout, Rotation, const StridedHeads&, Output, ColumnSum) {
  absent();
}
void matmul(Launch, const Matmul&, void*, GemmAutotuner*) { absent(); }
void norm_forward(Launch, Extent, const void*, const void*, const void*, NormOptions, const void*,
                  Output, float*) {
  absent();
}
void norm_backward(Launch, Extent, const void*, const void*, NormOptions, const float*, const void*,
                   const void*, void*, ColumnSum, ColumnSum) {
  absent();
}
void qk_norm_rope_forward(Launch, HeadLayout, QkNorm, Rotation, const void*, void*, void*) {
  absent();
}
void qk_norm_rope_backward(Launch, HeadLayout, QkNorm, Rotation, const void*, QkNormGradients) {
  absent();
}
void rope_forward(Launch, HeadLayout, Rotation, void*) { absent(); }
void rope_backward(Launch, HeadLayout, Rotation, void*) { absent(); }
void square_sums(Launch, std::int64_t, const float*, float*) { absent(); }
void transpose(Launch, Extent, const void*, void*) { absent(); }

bool hopper::available() { return false; }
void hopper::schedule_attention(Launch, SegmentOffsets, int, std::int32_t*) { absent(); }
void hopper::attention_forward(Launch, const Attention&) { absent(); }
void hopper::attention_backward(Launch, const Attention&, const void*, const StridedHeads&,
                                float*) {
  absent();
}
void hopper::gelu_gemm(Launch, Gemm, const void*, void*, Output) { absent(); }
void hopper::gelu_gradient_gemm(Launch, Gemm, void*, Output, ColumnSum) { absent(); }
void hopper::softmax_gradient_gemm(Launch, Gemm, std::int64_t, SoftmaxGradient) { absent(); }
void hopper::glu_gemm(Launch, Gemm, Gate, void*, Output) { absent(); }
void hopper::glu_gradient_gemm(Launch, Gemm, Gate, void*, Output, void*) { absent(); }

}  // namespace trainyard::kernels
