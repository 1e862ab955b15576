if(TRAINYARD_WITH_CUDA)
  add_library(trainyard_kernels
    kernels/activation.cu
    kernels/adamw.cu
    kernels/column_sum.cu
    kernels/cross_entropy.cu
    kernels/dropout.cu
    kernels/embedding.cu
    kernels/heads.cu
    kernels/matmul.cu
    kernels/norm.cu
    kernels/probe.cu)
  target_link_libraries(trainyard_kernels PRIVATE ${TRAINYARD_cudart} ${TRAINYARD_cublasLt})
  set_target_properties(trainyard_kernels PROPERTIES UNITY_BUILD OFF)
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
  ops/heads.cpp
  ops/kernel_arguments.cpp
  ops/linear.cpp
  ops/norm.cpp
  ops/products.cpp
  ops/recompute.cpp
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
