include(CheckCSourceRuns)
find_path(SIMDE_INCLUDE_DIR simde/x86/avx2.h REQUIRED)

reprise_add_test(cpu exactness_test.cpp feeds_test.cpp kernels_test.cpp pool_test.cpp
  attention_test.cpp subgraph_test.cpp windows_test.cpp
  USES cpu_native reprise_reference)
target_include_directories(cpu_test SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})

function(emulate set)
  string(TOUPPER ${set} macro)
  target_compile_definitions(cpu_test PRIVATE REPRISE_EMULATE_${macro})
  target_sources(cpu_test PRIVATE emulated_${set}.cpp)
  set_source_files_properties(emulated_${set}.cpp PROPERTIES COMPILE_OPTIONS "-O1;-Wno-psabi")
endfunction()

# An emulated set takes most of a minute to compile, so it is left out where the processor runs the
# real one. The sanitizers' builds have both, which also checks the emulation against the hardware.
function(emulate_unless_native set feature)
  check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"${feature}\"); }"
    REPRISE_RUNS_${set})
  if(REPRISE_SANITIZE OR NOT REPRISE_RUNS_${set})
    emulate(${set})
  endif()
endfunction()

emulate_unless_native(avx2 avx2)
emulate_unless_native(avx512bw avx512bw)
emulate_unless_native(avx512 avx512vnni)
# It joins the headers of avx2 and avx512, which every build tests, so it can wait for the full run.
if(REPRISE_SANITIZE)
  emulate(avxvnni)
endif()
