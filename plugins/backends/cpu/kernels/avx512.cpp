#include "isa_avx512.hpp"
#include "vnni_codes.hpp"

#include "table.hpp"

const reprise::cpu::Kernels& reprise::cpu::avx512_kernels() { return kKernels; }
