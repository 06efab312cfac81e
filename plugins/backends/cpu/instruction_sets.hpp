#pragma once

#include <string>
#include <string_view>

#include "kernels/kernels.hpp"

namespace reprise::cpu {

struct InstructionSet {
  std::string name;
  const Kernels* kernels;
};

/// The one with that name, or for "auto" the best. Throws if this machine cannot run it.
InstructionSet choose_instruction_set(std::string_view name);

}  // namespace reprise::cpu
