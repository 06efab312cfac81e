#include "isa_avx2.hpp"
#include "table.hpp"

const reprise::cpu::Kernels& reprise::cpu::avx2_kernels() { return kKernels; }
