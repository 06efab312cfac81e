#include "scratch.hpp"

#include <reprise/error.hpp>

namespace reprise::ggml {
namespace {

bool computes(const ggml_tensor* tensor) {
  const ggml_op op = tensor->op;
  return op != GGML_OP_VIEW && op != GGML_OP_RESHAPE && op != GGML_OP_PERMUTE &&
         op != GGML_OP_TRANSPOSE;
}

}  // namespace

/// Its last backend must be the CPU.
Owned<ggml_backend_sched> Scratch::make_scheduler(std::size_t tensors) const {
  ByPlace<ggml_backend_t> backends = {device_.backend(kDevice), device_.backend(kHost)};
  ByPlace<ggml_backend_buffer_type_t> memories = {device_.memory(kDevice), device_.memory(kHost)};
  return Owned<ggml_backend_sched>(ggml_backend_sched_new(&backends[place_], &memories[place_],
                                                          2 - place_, tensors, false, false));
}

const ggml_tensor* Scratch::first_without_kernel(ggml_cgraph* graph) const {
  for (int i = 0; place_ == kDevice && i < ggml_graph_n_nodes(graph); ++i) {
    const ggml_tensor* op = ggml_graph_node(graph, i);
    if (computes(op) && !device_.runs(op)) return op;
  }
  return nullptr;
}

std::uint64_t Scratch::measure(const Program::Stage& stage) const {
  ByPlace<std::size_t> sizes{};
  if (stage.roots.empty()) return 0;
  if (first_without_kernel(stage.graph) == nullptr) {
    ggml_backend_sched_reserve_size(make_scheduler(2 * stage.size).get(), stage.graph,
                                    sizes.data());
    return sizes[0];
  }
  // The host asks about contexts that it will not take, for which the scheduler would abort.
  const Owned<ggml_gallocr> allocator(ggml_gallocr_new(device_.memory(place_)));
  ggml_gallocr_reserve_n_size(allocator.get(), stage.graph, nullptr, nullptr, sizes.data());
  return sizes[0];
}

void Scratch::prepare(ggml_cgraph* graph, std::size_t tensors) {
  if (const ggml_tensor* op = first_without_kernel(graph)) {
    throw sdk::Failure(device_.card().name + " cannot run " + ggml_op_desc(op) +
                       " at this size; lower model.context, memory.live or memory.cache");
  }
  if (most_tensors_ < 2 * tensors) {
    most_tensors_ = 3 * tensors;
    scheduler_.reset();
    scheduler_ = make_scheduler(most_tensors_);
    ++id_;
  }
  ggml_backend_sched_reset(scheduler_.get());
  forget_plan();
  for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
    ggml_tensor* op = ggml_graph_node(graph, i);
    op->data = nullptr;
    op->buffer = nullptr;
    ggml_backend_sched_set_tensor_backend(scheduler_.get(), op, device_.backend(place_));
  }
}

/// ggml keeps its plan of memory for any graph with as many tensors that are no larger. Ours can
/// differ in what must stay alive, so a graph of one op comes between them.
void Scratch::forget_plan() {
  const std::uint64_t before = bytes();
  const Owned<ggml_context> context = make_context(1, ggml_graph_overhead_custom(2, false));
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), 2, false);
  ggml_tensor* op = ggml_arange(context.get(), 0, 1, 1);
  ggml_build_forward_expand(graph, op);
  ggml_backend_sched_set_tensor_backend(scheduler_.get(), op, device_.backend(place_));
  finish(ggml_backend_sched_reserve(scheduler_.get(), graph), before);
}

/// ggml frees the old memory before it asks for more.
void Scratch::finish(bool has_memory, std::uint64_t bytes_before) {
  if (!has_memory || bytes() != bytes_before) ++id_;
  if (has_memory) return;
  scheduler_.reset();
  most_tensors_ = 0;
  out_of_memory(device_, place_);
}

void Scratch::reserve(const Program::Stage& stage) {
  if (stage.roots.empty()) return;
  prepare(stage.graph, stage.size);
  const std::uint64_t before = bytes();
  finish(ggml_backend_sched_reserve(scheduler_.get(), stage.graph), before);
}

void Scratch::adopt(Program::Stage& stage) {
  if (stage.roots.empty() || stage.scratch_id == id_) return;
  prepare(stage.graph, stage.size);
  const std::uint64_t before = bytes();
  finish(ggml_backend_sched_alloc_graph(scheduler_.get(), stage.graph), before);
  stage.scratch_id = id_;
}

std::uint64_t Scratch::bytes() const {
  if (!scheduler_) return 0;
  return ggml_backend_sched_get_buffer_size(scheduler_.get(), device_.backend(place_));
}

}  // namespace reprise::ggml
