# NVIDIA's cuSPARSELt has the RUNPATH "$ORIGIN:", so it would load a libcuda.so.1 from the working
# directory. This corrects the copy in ${cusparselt_folder}, if there is one.

file(GLOB copies ${cusparselt_folder}/libcusparseLt.so*)
foreach(file IN LISTS copies)
  file(RPATH_SET FILE ${file} NEW_RPATH "$ORIGIN")
endforeach()
