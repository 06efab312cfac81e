#include "device.hpp"

#include <algorithm>
#include <reprise/error.hpp>
#include <system_error>

#include "../cpu/topology.hpp"
#include "messages.hpp"

namespace reprise::ggml {
namespace {

bool is_within(const KernelLimits& limits, const ggml_tensor* op) {
  const auto at_most = [](std::int64_t size, std::int64_t most) {
    return most == 0 || size <= most;
  };
  switch (op->op) {
    case GGML_OP_GATED_DELTA_NET:
      return at_most(op->src[2]->ne[0], limits.delta_head_size);
    case GGML_OP_SSM_CONV:
      return at_most(op->src[1]->ne[0], limits.convolution_taps);
    case GGML_OP_MUL_MAT_ID:
      return limits.chosen_experts.empty() ||
             std::ranges::count(limits.chosen_experts, op->src[2]->ne[0]) > 0;
    default:
      return true;
  }
}

}  // namespace

Device::Device(const Kind& kind, const Options& options) : kind_(&kind), options_(options) {
  const Library& library = open_library(kind.name, options.library);
  const std::size_t index = choose_card(kind.name, library.cards, options.device);
  card_ = library.cards[index];
  clear_error_ = library.clear_error;
  ggml_backend_reg_t cpu = open_library("cpu", options.library).registry;
  devices_ = {ggml_backend_reg_dev_get(library.registry, index), ggml_backend_reg_dev_get(cpu, 0)};
  for (const Place place : {kDevice, kHost}) {
    backends_[place].reset(ggml_backend_dev_init(devices_[place], nullptr));
    if (!backends_[place]) throw sdk::Failure(card_.name + " does not start; check its driver");
  }
  set_threads_ = reinterpret_cast<ggml_backend_set_n_threads_t>(
      ggml_backend_reg_get_proc_address(cpu, "ggml_backend_set_n_threads"));
  share_out_host_graphs(false);
}

std::size_t Device::host_threads() const {
  return options_.threads > 0 ? options_.threads : cpu::this_machine().threads;
}

void Device::share_out_host_graphs(bool shares) const {
  const std::size_t threads = std::min<std::size_t>(host_threads(), GGML_MAX_N_THREADS);
  set_threads_(backend(kHost), shares ? static_cast<int>(threads) : 1);
}

std::string Device::key(const char* option) const {
  return std::string("plugin.") + kind_->name + "." + option;
}

ggml_backend_buffer_type_t Device::memory(Place place) const {
  return ggml_backend_dev_buffer_type(devices_[place]);
}

ggml_backend_buffer_type_t Device::port_memory(Place place) const {
  ggml_backend_buffer_type_t pinned = ggml_backend_dev_host_buffer_type(devices_[kDevice]);
  return place == kHost && pinned != nullptr ? pinned : memory(place);
}

std::uint64_t Device::free_bytes_now() const {
  std::size_t free = 0;
  std::size_t total = 0;
  ggml_backend_dev_memory(devices_[kDevice], &free, &total);
  return free > total ? 0 : free;  // Vulkan's count wraps round once the budget is passed.
}

Device::Outcome Device::attempt(ggml_backend_t worker, ggml_cgraph* graph) const {
  constexpr int kVulkanOutOfDeviceMemory = -2;
  try {
    ErrorWatch watch;
    const ggml_status status = ggml_backend_graph_compute(worker, graph);
    if (watch.lacks_memory()) return kNoMemory;
    return status == GGML_STATUS_SUCCESS && !watch.has_errors() ? kDone : kFailed;
  } catch (const AbortAverted&) {
    if (clear_error_ != nullptr) clear_error_();
    ggml_backend_synchronize(worker);
  } catch (const std::system_error& error) {
    if (error.code().value() != kVulkanOutOfDeviceMemory) throw;
  }
  return kNoMemory;
}

/// A queue that has failed is of no more use. Vulkan's believes that it has the memory, Metal's
/// refuses all work, and CUDA's would record the graph, during which it cannot be stopped. So
/// another takes its place. The first stays, since schedulers point to it.
void Device::compute(Place place, ggml_cgraph* graph) const {
  const Outcome outcome = attempt(place == kDevice ? queue() : backend(place), graph);
  if (outcome == kDone) return;
  if (place == kDevice) replacement_.reset(ggml_backend_dev_init(devices_[kDevice], nullptr));
  if (outcome == kFailed) throw sdk::Failure(card_.name + " failed a step; see the driver's log");
  throw sdk::Failure(card_.name + " is out of memory; close what else uses it", REPRISE_FULL);
}

bool Device::runs(const ggml_tensor* op) const {
  return is_within(kind_->limits, op) && ggml_backend_dev_supports_op(devices_[kDevice], op);
}

}  // namespace reprise::ggml
