#include "instruction_sets.hpp"

#include <reprise/error.hpp>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace reprise::cpu {

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> usable;
#ifdef __x86_64__
  // Every processor with these has F16C, which not every compiler can ask about.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    if (__builtin_cpu_supports("avx512vnni")) usable.push_back({"avx512", &avx512_kernels()});
    usable.push_back({"avx512bw", &avx512bw_kernels()});
  }
  if (avx2) usable.push_back({"avx2", &avx2_kernels()});
#elif defined(__aarch64__) && defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) usable.push_back({"neon", &neon_kernels()});
#elif defined(__aarch64__) && defined(__APPLE__)
  usable.push_back({"neon", &neon_kernels()});
#endif
  usable.push_back({"portable", &portable_kernels()});
  return usable;
}

InstructionSet choose_instruction_set(std::string_view name) {
  const auto usable = usable_instruction_sets();
  for (const InstructionSet& set : usable) {
    if (name == "auto" || name == set.name) return set;
  }
  throw sdk::Failure("this processor cannot run " + std::string(name) +
                         "; set plugin.cpu.isa to auto or " + usable.front().name,
                     REPRISE_UNSUPPORTED);
}

}  // namespace reprise::cpu
