#include "isa_avx512.hpp"
#include "table.hpp"

const reprise::cpu::Kernels& reprise::cpu::avx512_kernels() { return kKernels; }
