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
    kernels/materialize.cu
    kernels/matmul.cu
    kernels/norm.cu
    kernels/probe.cu
    kernels/qk_norm.cu
    kernels/transpose.cu)
  target_link_libraries(trainyard_kernels PRIVATE ${TRAINYARD_cudart} ${TRAINYARD_cublasLt})

  add_library(trainyard_hopper OBJECT
    kernels/hopper/attention_backward.cu
    kernels/hopper/attention_forward.cu
    kernels/hopper/attention_schedule.cu
    kernels/hopper/available.cu
    kernels/hopper/feed_forward.cu
    kernels/hopper/gemm.cu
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

# From the bottom up.
trainyard_add_folder(ops torch ABOVE kernels data)
trainyard_add_folder(parameters torch ABOVE ops)
trainyard_add_folder(layers torch ABOVE parameters)
trainyard_add_folder(families light ABOVE layers)
trainyard_add_folder(formats torch ABOVE families)

target_link_libraries(trainyard_parameters PRIVATE PkgConfig::xxHash)
# Each family calls its two functions read and write.
set_target_properties(trainyard_families PROPERTIES UNITY_BUILD OFF)
