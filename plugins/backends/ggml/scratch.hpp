// The memory that the stages of one place work in, one after the other.
//
// ggml's scheduler lays a stage out, since only it lets a backend put the ops into its best order.
// It never runs one: it holds a single graph, and would move an op to the CPU in silence.
#pragma once

#include "program.hpp"

namespace reprise::ggml {

class Scratch {
 public:
  Scratch(const Device& device, Place place) : device_(device), place_(place) {}

  /// What a stage would take of a new scratch. Its program may be pretended.
  std::uint64_t measure(const Program::Stage& stage) const;
  /// Takes that much now. It throws if the card lacks the memory or a kernel.
  void reserve(const Program::Stage& stage);
  /// Gives the stage's tensors their places, unless they have them. It throws as `reserve` does.
  /// If it must grow, all other stages lose theirs.
  void adopt(Program::Stage& stage);

  std::uint64_t bytes() const;

 private:
  Owned<ggml_backend_sched> make_scheduler(std::size_t tensors) const;
  const ggml_tensor* first_without_kernel(ggml_cgraph* graph) const;
  void prepare(ggml_cgraph* graph, std::size_t tensors);
  void forget_plan();
  void finish(bool has_memory, std::uint64_t bytes_before);

  const Device& device_;
  Place place_;
  Owned<ggml_backend_sched> scheduler_;
  std::size_t most_tensors_ = 0;
  std::uint64_t id_ = 1;  ///< Rises whenever the memory is another.
};

}  // namespace reprise::ggml
