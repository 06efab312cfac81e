#pragma once

#include <functional>
#include <memory>
#include <string>

#include "instruction_sets.hpp"
#include "workers.hpp"

namespace reprise::cpu {

struct Options {
  InstructionSet instruction_set;
  std::size_t threads;
  /// Returns so many workers. If it is empty, they are a pool of threads on one node.
  std::function<std::shared_ptr<const Workers>()> make_workers = {};

  /// Such as "avx2, 8 threads".
  std::string describe() const;
  /// A lender's workers, which may be null, are shared if there are as many: two pools would spin
  /// against each other.
  std::shared_ptr<const Workers> workers(std::shared_ptr<const Workers> lent) const;
};

}  // namespace reprise::cpu
