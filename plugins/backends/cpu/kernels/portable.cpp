#include "isa_portable.hpp"
#include "table.hpp"

const reprise::cpu::Kernels& reprise::cpu::portable_kernels() { return kKernels; }
