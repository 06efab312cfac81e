#include "isa_avx2.hpp"
#include "paired_codes.hpp"
#include "table.hpp"

const reprise::cpu::Kernels& reprise::cpu::avx2_kernels() { return kKernels; }
