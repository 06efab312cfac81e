#include "isa_avx512.hpp"
#include "paired_codes.hpp"
#include "table.hpp"

const reprise::cpu::Kernels& reprise::cpu::avx512bw_kernels() { return kKernels; }
