find_package(GTest REQUIRED)

add_library(trainyard_core_tests OBJECT
  data/corpus_test.cpp
  data/loader_test.cpp
  data/sample_order_test.cpp
  data/text_test.cpp
  data/tokenizer_test.cpp
  pipeline/checkup_test.cpp
  pipeline/config_test.cpp
  pipeline/console_test.cpp
  pipeline/host_test.cpp
  pipeline/membership_test.cpp
  pipeline/nightly_test.cpp
  pipeline/run_files_test.cpp
  pipeline/schedule_test.cpp
  pipeline/sweep_test.cpp)
target_link_libraries(trainyard_core_tests PRIVATE trainyard_data GTest::gmock ZLIB::ZLIB PkgConfig::Zstd
  PkgConfig::SentencePiece)
target_compile_options(trainyard_core_tests PRIVATE -O0)
target_precompile_headers(trainyard_core_tests PRIVATE <filesystem> <gmock/gmock.h> <nlohmann/json.hpp>)

# All others get LibTorch, so that no test is left out.
file(GLOB_RECURSE torch_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
get_target_property(core_tests trainyard_core_tests SOURCES)
list(REMOVE_ITEM torch_tests ${core_tests})
add_executable(trainyard_tests ${torch_tests})
trainyard_use_header(trainyard_tests torch)
target_link_libraries(trainyard_tests PRIVATE trainyard_core_tests trainyard_deploy GTest::gmock_main)

add_executable(print_logits support/print_logits.cpp)
trainyard_use_header(print_logits torch)
target_link_libraries(print_logits PRIVATE trainyard_formats)
add_executable(ask_and_tell support/ask_and_tell.cpp ../pipeline/sweep/tpe.cpp)
target_include_directories(ask_and_tell PRIVATE ${PROJECT_SOURCE_DIR})
add_dependencies(trainyard_tests print_logits ask_and_tell)

# scripts/fuzz builds it, with Clang. It takes only the parsers, as the rest is slow to instrument.
file(GLOB config_sources ${PROJECT_SOURCE_DIR}/pipeline/config/*.cpp)
add_executable(fuzz_parsers EXCLUDE_FROM_ALL fuzz/parsers.cpp ${config_sources}
  ../pipeline/sweep/axis.cpp ../pipeline/sweep/matrix.cpp ../pipeline/sweep/space.cpp)
trainyard_use_header(fuzz_parsers torch)
target_link_libraries(fuzz_parsers PRIVATE trainyard_data trainyard_formats tomlplusplus::tomlplusplus)
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)

add_test(NAME unit COMMAND trainyard_tests)
