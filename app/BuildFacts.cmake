# Writes build_facts.cpp, again after each commit or checkout.

set(commit unknown)
if(EXISTS ${PROJECT_SOURCE_DIR}/.git)
  execute_process(COMMAND git rev-parse --path-format=absolute --git-path logs/HEAD --short=12 HEAD
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE answer ERROR_QUIET)
  if(answer MATCHES "^([^\n]+)\n([0-9a-f]+)\n$")
    set(commit ${CMAKE_MATCH_2})
    if(EXISTS ${CMAKE_MATCH_1})
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_MATCH_1})
    endif()
  endif()
endif()

set(cuda "none; this build is for the CPU")
if(TRAINYARD_WITH_CUDA)
  list(JOIN CMAKE_CUDA_ARCHITECTURES ", " architectures)
  string(REPLACE -real "" architectures "${architectures}")
  set(cuda "${CMAKE_CUDA_COMPILER_VERSION}, with kernels for ${architectures}")
endif()

set(parquet no)
if(TARGET Arrow::Parquet)
  set(parquet yes)
endif()

configure_file(build_facts.cpp.in build_facts.cpp @ONLY)
add_library(trainyard_build_facts OBJECT ${CMAKE_CURRENT_BINARY_DIR}/build_facts.cpp)
set_target_properties(trainyard_build_facts PROPERTIES UNITY_BUILD OFF)
