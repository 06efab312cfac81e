#pragma once

#include <reprise/error.hpp>
#include <vector>

#include "plugins/backends/cpu/instruction_sets.hpp"

namespace reprise::test {

const cpu::Kernels& emulated_avx2();
const cpu::Kernels& emulated_avx512bw();
const cpu::Kernels& emulated_avx512();

/// Every instruction set: those that this machine runs, and the x86 ones through SIMDe.
inline std::vector<cpu::InstructionSet> all_instruction_sets() {
  std::vector<cpu::InstructionSet> sets = cpu::usable_instruction_sets();
  sets.push_back({"emulated avx2", &emulated_avx2()});
  sets.push_back({"emulated avx512bw", &emulated_avx512bw()});
  sets.push_back({"emulated avx512", &emulated_avx512()});
  return sets;
}

}  // namespace reprise::test
