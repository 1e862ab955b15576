if(TRAINYARD_WITH_CUDA)
  add_library(trainyard_kernels
    kernels/activation.cu
    kernels/adamw.cu
    kernels/column_sum.cu
    kernels/cross_entropy.cu
    kernels/embedding.cu
    kernels/heads.cu
    kernels/matmul.cu
    kernels/norm.cu
    kernels/probe.cu)
  target_link_libraries(trainyard_kernels PRIVATE ${TRAINYARD_cudart} ${TRAINYARD_cublasLt})
else()
  add_library(trainyard_kernels kernels/without_cuda.cpp)
endif()

add_library(trainyard_models
  folder/config_fields.cpp
  folder/model_folder.cpp
  folder/safetensors.cpp
  layers/block.cpp
  layers/kv_cache.cpp
  ops/activation.cpp
  ops/adamw.cpp
  ops/attention.cpp
  ops/cross_entropy.cpp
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
trainyard_use_torch(trainyard_models)
target_link_libraries(trainyard_models PRIVATE trainyard_kernels PkgConfig::xxHash)
