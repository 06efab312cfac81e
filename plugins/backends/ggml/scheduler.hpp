// ggml's scheduler over the card and the CPU. It holds the scratch memory, and one graph at a time.
#pragma once

#include "lowering.hpp"

namespace reprise::ggml {

class Scheduler {
 public:
  explicit Scheduler(const Layout& layout) : layout_(layout) {}

  /// The scratch that it would take. Each of these three uses a lowering up.
  ByPlace<std::uint64_t> measure(const Lowering& step);
  /// Takes that much now.
  void reserve(const Lowering& step);
  /// Makes it the graph that `run` runs.
  void adopt(const Lowering& step);
  void run(const Lowering& step);
  /// Waits for whatever a `run` that threw has left on the device.
  void synchronize();

  std::uint64_t scratch_bytes(Place place) const;

 private:
  void make_room(const Lowering& step);
  void forget_plan();
  void pin(const Lowering& step);

  const Layout& layout_;
  Owned<ggml_backend_sched> scheduler_;
  std::size_t size_ = 0;
};

}  // namespace reprise::ggml
