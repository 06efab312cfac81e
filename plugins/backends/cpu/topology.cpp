#include "topology.hpp"

#include <hwloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <reprise/error.hpp>
#include <sstream>
#include <string>

#include "thread_pool.hpp"

namespace reprise::cpu {
namespace {

constexpr std::size_t kFewCores = 4;

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Bitmap empty_bitmap() { return {hwloc_bitmap_alloc(), hwloc_bitmap_free}; }

/// Processors that are alike, with what hwloc knows of them.
struct CoreKind {
  Bitmap processors = empty_bitmap();
  std::map<std::string, std::string> facts = {};

  std::string fact(const std::string& name) const {
    return facts.contains(name) ? facts.at(name) : "";
  }
  /// On Arm, how fast Linux takes it to be; or 0.
  long capacity() const { return std::strtol(fact("LinuxCapacity").c_str(), nullptr, 10); }
};

/// From the slowest to the fastest.
std::vector<CoreKind> core_kinds(hwloc_topology_t machine) {
  std::vector<CoreKind> kinds(std::max(hwloc_cpukinds_get_nr(machine, 0), 0));
  for (unsigned i = 0; i < kinds.size(); ++i) {
    unsigned count = 0;
    hwloc_info_s* facts = nullptr;
    hwloc_cpukinds_get_info(machine, i, kinds[i].processors.get(), nullptr, &count, &facts, 0);
    for (const hwloc_info_s& fact : std::span(facts, count)) kinds[i].facts[fact.name] = fact.value;
  }
  return kinds;
}

/// Being of a slower kind is not enough: equal cores differ in how high they may boost.
Bitmap performance_processors(hwloc_topology_t machine) {
  const std::vector<CoreKind> kinds = core_kinds(machine);
  Bitmap found = empty_bitmap();
  hwloc_bitmap_copy(found.get(), hwloc_topology_get_topology_cpuset(machine));
  for (std::size_t i = 0; i + 1 < kinds.size(); ++i) {
    const std::string type = kinds[i].fact("CoreType");
    const bool is_slow = (type != kinds.back().fact("CoreType") && type.starts_with("Intel")) ||
                         (i == 0 && kinds[i].facts.contains("DarwinCompatible")) ||
                         3 * kinds[i].capacity() < 2 * kinds.back().capacity();
    if (is_slow) hwloc_bitmap_andnot(found.get(), found.get(), kinds[i].processors.get());
  }
  return found;
}

std::size_t count_cores(hwloc_topology_t machine, hwloc_const_cpuset_t processors) {
  return hwloc_get_nbobjs_inside_cpuset_by_depth(
      machine, processors, hwloc_get_type_or_below_depth(machine, HWLOC_OBJ_CORE));
}

class HwlocNuma final : public Numa {
 public:
  /// Nodes count if they have some of `wanted`; of those with the same processors, the first.
  HwlocNuma(hwloc_topology_t machine, Bitmap wanted) : machine_(machine, hwloc_topology_destroy) {
    hwloc_obj_t node = nullptr;
    while ((node = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_NUMANODE, node)) != nullptr) {
      const Bitmap own = empty_bitmap();
      hwloc_bitmap_and(own.get(), wanted.get(), node->cpuset);
      hwloc_bitmap_andnot(wanted.get(), wanted.get(), node->cpuset);
      const std::size_t cores = count_cores(machine, own.get());
      if (cores == 0) continue;
      nodes_.push_back(node);
      cores_.push_back(cores);
      hwloc_bitmap_or(all_nodes_.get(), all_nodes_.get(), node->nodeset);
    }
    hwloc_membind_policy_t policy = HWLOC_MEMBIND_DEFAULT;
    hwloc_get_membind(machine, empty_bitmap().get(), &policy, HWLOC_MEMBIND_THREAD);
    has_users_policy_ = policy == HWLOC_MEMBIND_BIND || policy == HWLOC_MEMBIND_INTERLEAVE;
  }

  std::vector<std::size_t> cores() const override { return cores_; }

  void run_on(std::size_t node, Callback<> body) const override {
    const Bitmap before = empty_bitmap();
    const auto bind = [&](hwloc_const_cpuset_t processors) {
      hwloc_set_cpubind(machine_.get(), processors, HWLOC_CPUBIND_THREAD);
    };
    if (hwloc_get_cpubind(machine_.get(), before.get(), HWLOC_CPUBIND_THREAD) != 0) return body();
    const std::unique_ptr<hwloc_bitmap_s, decltype(bind)> restore(before.get(), bind);
    bind(nodes_[node]->cpuset);
    body();
  }

  void place(std::span<std::byte> memory, std::size_t node) const override {
    bind_memory(memory, nodes_[node]->nodeset, HWLOC_MEMBIND_BIND);
  }

  void interleave(std::span<std::byte> memory) const override {
    bind_memory(memory, all_nodes_.get(), HWLOC_MEMBIND_INTERLEAVE);
  }

 private:
  /// It is not strict, so a node that is full spills over. A page goes with its last byte.
  void bind_memory(std::span<std::byte> memory, hwloc_const_nodeset_t nodes,
                   hwloc_membind_policy_t policy) const {
    const auto page_of = [size = sysconf(_SC_PAGESIZE)](std::byte* address) {
      return address - reinterpret_cast<std::uintptr_t>(address) % size;
    };
    std::byte* first = page_of(memory.data());
    std::byte* end = page_of(memory.data() + memory.size());
    if (has_users_policy_ || first == end) return;
    hwloc_set_area_membind(machine_.get(), first, end - first, nodes, policy,
                           HWLOC_MEMBIND_BYNODESET);
  }

  std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> machine_;
  std::vector<hwloc_obj_t> nodes_;
  std::vector<std::size_t> cores_;
  Bitmap all_nodes_ = empty_bitmap();
  bool has_users_policy_ = false;  ///< Such as numactl sets. It is left to decide.
};

Topology read_this_machine() {
  hwloc_topology_t machine = nullptr;
  // Otherwise it would visit every processor, also those that the user has kept from it.
  constexpr auto kFlags =
      HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING;
  if (hwloc_topology_init(&machine) != 0 || hwloc_topology_set_flags(machine, kFlags) != 0 ||
      hwloc_topology_load(machine) != 0) {
    throw sdk::Failure("hwloc cannot find the processors; unset any HWLOC_ variables");
  }
  const Bitmap allowed = empty_bitmap();
  // macOS has no affinity masks.
  if (hwloc_get_cpubind(machine, allowed.get(), HWLOC_CPUBIND_PROCESS) == 0)
    hwloc_topology_restrict(machine, allowed.get(), 0);
  Topology found = adopt_topology(machine);
  std::ostringstream membership;
  membership << std::ifstream("/proc/self/cgroup").rdbuf();
  if (const auto quota = cpu_quota(membership.str(), "/sys/fs/cgroup"))
    found.threads = std::min(found.threads, *quota);
  return found;
}

/// In processors. Without a limit, v2 says "max" and v1 says -1.
std::optional<std::size_t> quota_in(const std::filesystem::path& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return {};
  // Rounding up would have the system stop all threads in every period, some with a task in hand.
  return std::max<std::int64_t>(quota / period, 1);
}

}  // namespace

const Topology& this_machine() {
  static const Topology machine = read_this_machine();
  return machine;
}

Options options_for_this_machine(InstructionSet instruction_set, std::size_t threads) {
  if (threads == 0) threads = this_machine().threads;
  return {std::move(instruction_set), threads,
          [threads] { return make_thread_pool(threads, this_machine().numa); }};
}

Topology adopt_topology(hwloc_topology* machine) {
  Bitmap wanted = performance_processors(machine);
  std::size_t threads = count_cores(machine, wanted.get());
  if (threads < kFewCores) {
    hwloc_bitmap_copy(wanted.get(), hwloc_topology_get_topology_cpuset(machine));
    threads = hwloc_bitmap_weight(wanted.get());
  }
  return {threads, std::make_shared<const HwlocNuma>(machine, std::move(wanted))};
}

std::optional<std::size_t> cpu_quota(std::string_view membership,
                                     const std::filesystem::path& mount) {
  std::optional<std::size_t> lowest;
  std::istringstream lines{std::string(membership)};
  for (std::string id, controllers, group; std::getline(lines, id, ':') &&
                                           std::getline(lines, controllers, ':') &&
                                           std::getline(lines, group);) {
    const bool unified = controllers.empty();
    if (!unified && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    // A container may see only the top of its hierarchy, so folders that are absent are no fault.
    for (auto folder = std::filesystem::path(group).relative_path();;
         folder = folder.parent_path()) {
      if (const auto quota = quota_in((unified ? mount : mount / "cpu") / folder))
        lowest = std::min(*quota, lowest.value_or(*quota));
      if (folder.empty()) break;
    }
  }
  return lowest;
}

}  // namespace reprise::cpu
