#include "scheduler.hpp"

namespace reprise::ggml {
namespace {

bool computes(const ggml_tensor* tensor) {
  const ggml_op op = tensor->op;
  return op != GGML_OP_NONE && op != GGML_OP_VIEW && op != GGML_OP_RESHAPE &&
         op != GGML_OP_PERMUTE && op != GGML_OP_TRANSPOSE;
}

}  // namespace

void Scheduler::make_room(const Lowering& step) {
  if (size_ < 2 * step.size()) {
    const Device& device = layout_.device;
    ByPlace<ggml_backend_t> backends = {device.backend(kDevice), device.backend(kHost)};
    // Not pinned memory: ggml 0.12 queues a copy from that to Vulkan, and lets the CPU write over
    // the source meanwhile.
    ByPlace<ggml_backend_buffer_type_t> memories = {device.memory(kDevice), device.memory(kHost)};
    size_ = 3 * step.size();
    scheduler_.reset();
    scheduler_.reset(
        ggml_backend_sched_new(backends.data(), memories.data(), 2, size_, false, true));
  }
  ggml_backend_sched_reset(scheduler_.get());
}

/// ggml keeps its plan of memory for any graph with as many tensors that are no larger. Ours can
/// differ in what must stay alive, so a graph of one op comes between them.
void Scheduler::forget_plan() {
  const Owned<ggml_context> context = make_context(2, ggml_graph_overhead_custom(2, false));
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), 2, false);
  ggml_tensor* value = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, 1, 1);
  ggml_build_forward_expand(graph, ggml_cont(context.get(), value));
  if (!ggml_backend_sched_reserve(scheduler_.get(), graph)) out_of_memory(layout_.device, kDevice);
}

/// Left to itself, the scheduler would move an op that the card lacks to the CPU, in silence; or
/// end the process, if the op writes to the card.
void Scheduler::pin(const Lowering& step) {
  const Device& device = layout_.device;
  for (const auto& [tensor, node] : step.owners()) {
    if (!layout_.placement.pinned[node] || !computes(tensor)) continue;
    const Place place = layout_.placement.places[node];
    if (place == kDevice && !device.runs(tensor)) {
      throw sdk::Failure(device.card().name + " cannot run " + ggml_op_desc(tensor) +
                         " at this size; lower model.context, memory.live or memory.cache");
    }
    ggml_backend_sched_set_tensor_backend(scheduler_.get(), tensor, device.backend(place));
  }
}

/// ggml forgets pins when it measures. It then chooses much the same, by where the weights are.
ByPlace<std::uint64_t> Scheduler::measure(const Lowering& step) {
  if (ggml_graph_n_nodes(step.graph()) == 0) return {};
  make_room(step);
  ByPlace<std::size_t> sizes{};
  ggml_backend_sched_reserve_size(scheduler_.get(), step.graph(), sizes.data());
  return {sizes[kDevice], sizes[kHost]};
}

void Scheduler::reserve(const Lowering& step) {
  if (ggml_graph_n_nodes(step.graph()) == 0) return;
  make_room(step);
  pin(step);
  if (!ggml_backend_sched_reserve(scheduler_.get(), step.graph())) {
    out_of_memory(layout_.device, kDevice);
  }
}

void Scheduler::adopt(const Lowering& step) {
  if (ggml_graph_n_nodes(step.graph()) == 0) return;
  make_room(step);
  forget_plan();
  pin(step);
  if (!ggml_backend_sched_alloc_graph(scheduler_.get(), step.graph())) {
    out_of_memory(layout_.device, kDevice);
  }
}

void Scheduler::run(const Lowering& step) {
  if (ggml_graph_n_nodes(step.graph()) == 0) return;
  if (ggml_backend_sched_graph_compute(scheduler_.get(), step.graph()) != GGML_STATUS_SUCCESS) {
    throw sdk::Failure(layout_.device.card().name + " failed a step; see the driver's log");
  }
}

void Scheduler::synchronize() { ggml_backend_sched_synchronize(scheduler_.get()); }

std::uint64_t Scheduler::scratch_bytes(Place place) const {
  if (!scheduler_) return 0;
  return ggml_backend_sched_get_buffer_size(scheduler_.get(), layout_.device.backend(place));
}

}  // namespace reprise::ggml
