# `cmake --install` and `cpack`. The result needs neither the checkout nor LibTorch's folder.

option(TRAINYARD_BUNDLE "Install copies of LibTorch and the other libraries" ON)

set(installed_targets trainyard)
if(TARGET trainyard_parquet)
  list(APPEND installed_targets trainyard_parquet)
endif()
# Left to change the RPATH itself, CMake pads the build's with ":", which means the working
# directory. So the build has the installed one, and Bundle.cmake cuts that down.
set_target_properties(${installed_targets} PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
if(TRAINYARD_BUNDLE)
  set(bundled_rpath "$ORIGIN/../lib/trainyard:$ORIGIN")
  set_target_properties(${installed_targets} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/trainyard;$ORIGIN")
endif()
install(TARGETS ${installed_targets} RUNTIME DESTINATION bin LIBRARY DESTINATION lib/trainyard)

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
