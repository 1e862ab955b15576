cmake_minimum_required(VERSION 3.25)
project(trainyard VERSION 0.1.0 LANGUAGES C CXX)

option(TRAINYARD_TESTS "Build the tests" ON)
option(CMAKE_UNITY_BUILD "Compile files in batches, which halves a first build" ON)
option(TRAINYARD_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(third_party/LibTorch.cmake)
include(third_party/Cuda.cmake)
include(third_party/Libraries.cmake)
include(third_party/Arrow.cmake)
include(third_party/BuildTools.cmake)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall;-Wno-deprecated-gpu-targets>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # False alarms on std::string.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict;-Wno-stringop-overflow>")
endif()
if(TRAINYARD_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-Xcompiler=-Werror>")
endif()

add_subdirectory(models)
add_subdirectory(data)
add_subdirectory(pipeline)
add_subdirectory(app)
add_subdirectory(packaging)
if(TRAINYARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
