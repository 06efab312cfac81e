find_path(SIMDE_INCLUDE_DIR simde/x86/avx2.h REQUIRED)

set(emulated emulated_avx2.cpp emulated_avx512bw.cpp emulated_avx512.cpp)
reprise_add_test(cpu ${emulated} exactness_test.cpp feeds_test.cpp kernels_test.cpp
  USES cpu_native reprise_reference)
target_include_directories(cpu_test SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
set_source_files_properties(${emulated} PROPERTIES COMPILE_OPTIONS "-O1;-Wno-psabi")
