// What the machine and the container offer this process.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "numa.hpp"
#include "options.hpp"

struct hwloc_topology;

namespace reprise::cpu {

struct Topology {
  /// One for each physical performance core: a barrier waits for the slowest thread, and two on one
  /// core share its multipliers. With fewer than four such cores the other processors are too large
  /// a part to leave out, and it is one for each processor.
  std::size_t threads;
  std::shared_ptr<const Numa> numa;
};

/// This machine, within the process's affinity mask and CPU quota. It is read once. Throws.
const Topology& this_machine();

/// With so many threads on this machine's nodes; 0 is its own count.
Options options_for_this_machine(InstructionSet instruction_set, std::size_t threads);

/// Takes over a loaded topology, which holds only the processors that may be used.
Topology adopt_topology(hwloc_topology* machine);

/// The lowest CPU quota, in whole processors and at least 1, on the cgroups (v1 or v2) that
/// `membership` lists in the form of /proc/self/cgroup, and on their ancestors. `mount` is where
/// the hierarchies are.
std::optional<std::size_t> cpu_quota(std::string_view membership,
                                     const std::filesystem::path& mount);

}  // namespace reprise::cpu
