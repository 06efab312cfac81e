# For REPRISE_FUZZ: every library gets libFuzzer's coverage, ASan and UBSan.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "REPRISE_FUZZ needs clang; ./run fuzz makes such a build in build-fuzz/")
endif()
add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined
  -fno-sanitize-recover=all)
add_link_options(-fsanitize=address,undefined)
