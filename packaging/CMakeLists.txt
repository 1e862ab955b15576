# `cmake --install` and `cpack`. The result needs neither the checkout nor LibTorch's folder.

option(TRAINYARD_BUNDLE "Install copies of LibTorch and the other libraries" ON)

# For install(TARGETS), CMake pads the build's RPATH with ":", which means the working directory.
# So these are installed as files, and Bundle.cmake cuts the RPATH down to its first entries.
set(bundled_rpath "$ORIGIN/../lib/trainyard:$ORIGIN")
function(trainyard_install target folder)
  set_target_properties(${target} PROPERTIES BUILD_RPATH "$ORIGIN/../lib/trainyard;$ORIGIN")
  install(PROGRAMS $<TARGET_FILE:${target}> DESTINATION ${folder})
endfunction()
trainyard_install(trainyard bin)
if(TARGET trainyard_parquet)
  trainyard_install(trainyard_parquet lib/trainyard)
endif()

install(DIRECTORY ../configs ../docs DESTINATION share/trainyard)
install(FILES ../README.md ../LICENSE DESTINATION share/trainyard)
install(FILES ../corpora/foldoc.txt DESTINATION share/trainyard/corpora OPTIONAL)

install(CODE "execute_process(COMMAND [[$<TARGET_FILE:trainyard>]] completion
  OUTPUT_FILE [[${CMAKE_CURRENT_BINARY_DIR}/completion]] COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/completion
  DESTINATION share/bash-completion/completions RENAME trainyard)

if(TRAINYARD_BUNDLE)
  # Unlike a RUNPATH, an RPATH also serves the libraries that the bundled ones need.
  target_link_options(trainyard PRIVATE LINKER:--disable-new-dtags)
  install(CODE "
    set(program [[$<TARGET_FILE:trainyard>]])
    set(modules [[$<$<TARGET_EXISTS:trainyard_parquet>:${PROJECT_BINARY_DIR}/libtrainyard_parquet.so>]])
    set(torch_libraries [[${LibTorch_LIBRARY_DIR}]])
    set(bundled_rpath [[${bundled_rpath}]])
    set(with_cuda ${TRAINYARD_WITH_CUDA})
    set(packages_file [[${PROJECT_SOURCE_DIR}/third_party/packages-build.txt]])")
  install(SCRIPT Bundle.cmake)
endif()

set(flavour cpu)
if(TRAINYARD_WITH_CUDA)
  set(flavour cuda${LibTorch_CUDA_MAJOR})
endif()
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME trainyard-${PROJECT_VERSION}-${flavour})
include(CPack)
