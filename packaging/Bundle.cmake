# Runs at install time: copies the libraries that the program loads into lib/trainyard, and their
# licences into share/trainyard/licences.

set(site ${torch_libraries}/../..)
set(licences ${CMAKE_INSTALL_PREFIX}/share/trainyard/licences)

# LibTorch and cuDNN load these by name, so no header of a library tells of them.
set(loaded_late)
if(with_cuda)
  file(GLOB loaded_late ${torch_libraries}/libcaffe2_nvrtc.so ${site}/nvidia/cudnn/lib/*.so.*
    ${site}/nvidia/*/lib/libnvrtc.so.* ${site}/nvidia/*/lib/libnvrtc-builtins.so.*)
endif()

# The driver belongs to the machine, and so do the C and C++ runtimes and what handles TLS.
set(of_the_system "^ld-linux" "^lib(c|m|dl|rt|util|pthread|gcc_s|stdc\\+\\+|z|curl|ssl|crypto|nettle|cuda)\\.so")
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} MODULES ${modules}
  PRE_EXCLUDE_REGEXES ${of_the_system}
  RESOLVED_DEPENDENCIES_VAR libraries CONFLICTING_DEPENDENCIES_PREFIX ambiguous)
foreach(name IN LISTS ambiguous_FILENAMES)
  list(GET ambiguous_${name} 0 first_found)
  list(APPEND libraries ${first_found})
endforeach()
file(INSTALL ${libraries} ${loaded_late} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/trainyard
  FOLLOW_SYMLINK_CHAIN MESSAGE_NEVER)

set(installed $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
file(GLOB ours ${installed}/bin/trainyard ${installed}/lib/trainyard/libtrainyard_parquet.so)
foreach(file IN LISTS ours)
  file(RPATH_SET FILE ${file} NEW_RPATH ${bundled_rpath})
endforeach()
set(cusparselt_folder ${installed}/lib/trainyard)
include(${CMAKE_CURRENT_LIST_DIR}/TrimRunpath.cmake)

file(GLOB wheels LIST_DIRECTORIES true
  ${site}/torch-*.dist-info ${site}/nvidia*.dist-info ${site}/pyarrow-*.dist-info)
foreach(wheel IN LISTS wheels)
  get_filename_component(name ${wheel} NAME_WLE)
  file(GLOB texts ${wheel}/licenses/* ${wheel}/LICENSE* ${wheel}/License* ${wheel}/NOTICE*)
  file(INSTALL ${texts} DESTINATION ${licences}/${name} MESSAGE_NEVER)
endforeach()

file(STRINGS ${packages_file} packages REGEX "^(lib|nlohmann)")
foreach(package IN LISTS packages ITEMS libfmt-dev libaec0 libprotobuf32
    libacl1 libbz2-1.0 libicu72 libicu74 liblz4-1 liblzma5 libxml2)
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(REAL_PATH /usr/share/doc/${package}/copyright text)
    file(INSTALL ${text} DESTINATION ${licences}/${package} MESSAGE_NEVER)
  endif()
endforeach()
