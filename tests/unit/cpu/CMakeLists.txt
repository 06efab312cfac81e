find_path(SIMDE_INCLUDE_DIR simde/x86/avx2.h REQUIRED)

reprise_add_test(cpu emulated_avx2.cpp emulated_avx512.cpp exactness_test.cpp feeds_test.cpp
  kernels_test.cpp USES cpu_native reprise_reference)
target_include_directories(cpu_test SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
set_source_files_properties(emulated_avx2.cpp emulated_avx512.cpp
  PROPERTIES COMPILE_OPTIONS "-O1;-Wno-psabi")
