if(TRAINYARD_WITH_CUDA)
  add_library(trainyard_kernels
    kernels/activation.cu
    kernels/adamw.cu
    kernels/column_sum.cu
    kernels/cross_entropy.cu
    kernels/dropout.cu
    kernels/embedding.cu
    kernels/fp8.cu
    kernels/heads.cu
    kernels/matmul.cu
    kernels/norm.cu
    kernels/probe.cu
    kernels/transpose.cu)
  target_link_libraries(trainyard_kernels PRIVATE ${TRAINYARD_cudart} ${TRAINYARD_cublasLt})

  add_library(trainyard_hopper OBJECT
    kernels/hopper/feed_forward.cu
    kernels/hopper/product.cu
    kernels/hopper/softmax.cu)
  # Only sm_90a has wgmma, and its code runs on no other card. For those the kernels are empty.
  set(architectures ${CMAKE_CUDA_ARCHITECTURES})
  list(TRANSFORM architectures REPLACE "^90-real$" "90a-real")
  list(TRANSFORM architectures REPLACE "^90$" "90a-real;90-virtual")
  set_target_properties(trainyard_hopper PROPERTIES CUDA_ARCHITECTURES "${architectures}")
  target_link_libraries(trainyard_kernels PRIVATE trainyard_hopper)
  set_target_properties(trainyard_kernels trainyard_hopper PROPERTIES UNITY_BUILD OFF)
else()
  add_library(trainyard_kernels kernels/without_cuda.cpp)
endif()

add_library(trainyard_models
  folder/config_fields.cpp
  folder/model_config.cpp
  folder/model_folder.cpp
  folder/safetensors.cpp
  layers/block.cpp
  layers/kv_cache.cpp
  ops/activation.cpp
  ops/adamw.cpp
  ops/attention.cpp
  ops/cross_entropy.cpp
  ops/dropout.cpp
  ops/embedding.cpp
  ops/feed_forward.cpp
  ops/fp8_scales.cpp
  ops/heads.cpp
  ops/hopper_products.cpp
  ops/kernel_arguments.cpp
  ops/linear.cpp
  ops/muon.cpp
  ops/norm.cpp
  ops/operand.cpp
  ops/products.cpp
  ops/recompute.cpp
  ops/span.cpp
  ops/weight.cpp
  gpt2.cpp
  language_model.cpp
  llama.cpp
  parameter_table.cpp
  registry.cpp)
# Architectures use the same names for their parts.
set_source_files_properties(gpt2.cpp llama.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
trainyard_use_torch(trainyard_models)
target_link_libraries(trainyard_models PRIVATE trainyard_kernels PkgConfig::xxHash)
