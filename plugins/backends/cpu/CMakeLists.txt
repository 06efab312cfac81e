# All but the kernels for one processor and the entry point, so that tests can join it to emulated kernels.
add_library(cpu_common STATIC
  attention_stage.cpp delegation.cpp expert_stage.cpp feed_ops.cpp kv_format.cpp matrix.cpp model.cpp
  product_stage.cpp pure_ops.cpp recurrent_stage.cpp region.cpp row_format.cpp row_stage.cpp schedule.cpp
  select_stage.cpp sequence.cpp state_layout.cpp weights.cpp workers.cpp
  column_map.cpp fusion.cpp options.cpp product_cut.cpp stage.cpp subgraph_runner.cpp
  thread_pool.cpp topology.cpp
  kernels/portable.cpp)
target_link_libraries(cpu_common PUBLIC Reprise::sdk PkgConfig::HWLOC Threads::Threads)
set_target_properties(cpu_common PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(cpu_common PRIVATE ${REPRISE_HOT_CODE})
set_target_properties(cpu_common PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(kernels/portable.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(cpu_native STATIC instruction_sets.cpp)
target_link_libraries(cpu_native PUBLIC cpu_common)
set_target_properties(cpu_native PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(cpu_native PRIVATE ${REPRISE_HOT_CODE})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(cpu_native PRIVATE kernels/avx2.cpp kernels/avxvnni.cpp kernels/avx512bw.cpp
    kernels/avx512.cpp)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 reports the deliberately undefined operands in its own AVX-512 header.
    list(APPEND avx512 -Wno-maybe-uninitialized -Wno-uninitialized)
  endif()
  set_source_files_properties(kernels/avx2.cpp PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(kernels/avxvnni.cpp PROPERTIES COMPILE_OPTIONS "${avx2};-mavxvnni")
  set_source_files_properties(kernels/avx512bw.cpp PROPERTIES COMPILE_OPTIONS "${avx512}")
  set_source_files_properties(kernels/avx512.cpp PROPERTIES COMPILE_OPTIONS "${avx512};-mavx512vnni")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(cpu_native PRIVATE kernels/neon.cpp kernels/i8mm.cpp)
  set_source_files_properties(kernels/neon.cpp PROPERTIES COMPILE_OPTIONS -march=armv8.2-a+dotprod)
  set_source_files_properties(kernels/i8mm.cpp PROPERTIES
    COMPILE_OPTIONS -march=armv8.2-a+dotprod+i8mm)
endif()

reprise_add_plugin(cpu plugin.cpp)
target_link_libraries(cpu_plugin PRIVATE cpu_native)
