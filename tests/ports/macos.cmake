# A toolchain that compiles for arm64 macOS on Linux. There are no libraries for a Mac here, so
# nothing is linked. REPRISE_ZIG_LIB is the folder of Zig's headers.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_VERSION 24)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_INSTALL_NAME_TOOL true)
set(CMAKE_USER_MAKE_RULES_OVERRIDE ${CMAKE_CURRENT_LIST_DIR}/no_linking.cmake)
set(CMAKE_PROJECT_Reprise_INCLUDE ${CMAKE_CURRENT_LIST_DIR}/other_sources.cmake)

set(zig $ENV{REPRISE_ZIG_LIB})
set(target "--target=arm64-apple-macos15 -nostdinc")
set(system "-idirafter ${zig}/include -idirafter ${zig}/libc/include/any-macos-any")
set(CMAKE_C_FLAGS_INIT "${target} ${system}")
# Unlike `zig c++`, this leaves on the marks of what an older macOS's own libc++ lacks.
set(CMAKE_CXX_FLAGS_INIT "${target} -idirafter ${zig}/libcxx/include \
-idirafter ${zig}/libcxxabi/include ${system} -D_LIBCPP_ABI_VERSION=1 -D_LIBCPP_ABI_NAMESPACE=__1 \
-D_LIBCPP_PSTL_BACKEND_SERIAL -D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE")

# What tests/unit/plugins/cpu finds out by running a program.
foreach(set avx2 avx512bw avx512)
  set(REPRISE_RUNS_${set} FALSE CACHE BOOL "")
endforeach()
