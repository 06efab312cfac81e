#include "program.hpp"

#include <algorithm>
#include <set>

namespace reprise::ggml {
namespace {

constexpr std::size_t kToTheEnd = SIZE_MAX;

/// How many tensors the roots are made of.
std::size_t count_tensors(std::vector<ggml_tensor*> open) {
  std::set<const ggml_tensor*> seen;
  while (!open.empty()) {
    const ggml_tensor* tensor = open.back();
    open.pop_back();
    if (tensor == nullptr || !seen.insert(tensor).second) continue;
    open.insert(open.end(), std::begin(tensor->src), std::end(tensor->src));
  }
  return seen.size();
}

}  // namespace

Program::Program(const Device& device, std::size_t most_tensors)
    : device_(device), context_(make_context(most_tensors + 2)) {}

void Program::enter(Place place, bool anew) {
  if (anew || stages_.empty() || stages_.back().place != place) stages_.push_back({place});
}

std::size_t Program::add_port(const ggml_tensor* like, Place place, std::size_t first,
                              std::size_t last) {
  ports_.push_back({ggml_dup_tensor(context(), like), place, first, last});
  return ports_.size() - 1;
}

ggml_tensor* Program::carry(Made value) {
  const std::size_t now = stages_.size() - 1;
  if (value.stage == now) return value.tensor;
  Stage& source = stages_[value.stage];
  const auto [left, is_new] = carried_.try_emplace({value.tensor, source.place});
  if (is_new) {
    left->second = add_port(value.tensor, source.place, value.stage, now);
    source.roots.push_back(ggml_cpy(context(), value.tensor, ports_.back().tensor));
  }
  const auto [here, must_cross] = carried_.try_emplace({value.tensor, place()});
  if (must_cross) {
    here->second = add_port(value.tensor, place(), now, now);
    ports_[left->second].last = now;
    stages_.back().copies.push_back({ports_[left->second].tensor, ports_.back().tensor});
  }
  ports_[here->second].last = now;
  return ports_[here->second].tensor;
}

Program::Made Program::room(ggml_type type, const std::array<std::int64_t, 3>& extents) {
  const std::size_t now = stages_.size() - 1;
  ggml_tensor* tensor = ggml_new_tensor_3d(context(), type, extents[0], extents[1], extents[2]);
  carried_[{tensor, place()}] = ports_.size();
  ports_.push_back({tensor, place(), now, now});
  return {tensor, now};
}

ggml_tensor* Program::bring(ggml_tensor* lasting) {
  const std::size_t now = stages_.size() - 1;
  ggml_tensor* copy = ports_[add_port(lasting, place(), now, now)].tensor;
  stages_.back().copies.push_back({lasting, copy});
  return copy;
}

ggml_tensor* Program::input(ggml_type type, std::int64_t columns, std::int64_t rows) {
  ports_.push_back(
      {ggml_new_tensor_2d(context(), type, columns, rows), place(), 0, kToTheEnd, true});
  return ports_.back().tensor;
}

ggml_tensor* Program::output(ggml_tensor* tensor) {
  ggml_tensor* port = ports_[add_port(tensor, place(), stages_.size() - 1, kToTheEnd)].tensor;
  compute(ggml_cpy(context(), tensor, port));
  return port;
}

void Program::finish() {
  lay_out_inputs();
  for (const Place each : {kDevice, kHost}) lay_out(each);
  build_graphs();
  carried_.clear();
}

std::uint64_t Program::size_of(const Port& port) const {
  ggml_backend_buffer_type_t memory = device_.port_memory(port.place);
  const std::uint64_t alignment = std::max(kAlignment, ggml_backend_buft_get_alignment(memory));
  return (ggml_backend_buft_get_alloc_size(memory, port.tensor) + alignment - 1) / alignment *
         alignment;
}

/// Both places start with the card's inputs. The host's own come after their staging.
void Program::lay_out_inputs() {
  for (const Place each : {kDevice, kHost}) {
    for (Port& port : ports_) {
      if (!port.is_input || port.place != each) continue;
      port.offset = port_bytes_[each];
      port_bytes_[each] += size_of(port);
    }
    if (each == kHost || port_bytes_[kDevice] == 0) continue;
    port_bytes_[kHost] = port_bytes_[kDevice];
    for (ggml_tensor*& bytes : card_inputs_) {
      bytes = ggml_new_tensor_2d(context(), GGML_TYPE_I8, port_bytes_[kDevice], 1);
    }
  }
}

/// Each takes the first gap between those that are in use when it is first needed.
void Program::lay_out(Place place) {
  std::vector<Port*> waiting;
  for (Port& port : ports_) {
    if (port.place == place && !port.is_input) waiting.push_back(&port);
  }
  std::ranges::stable_sort(waiting, {}, &Port::first);
  const std::uint64_t start = port_bytes_[place];
  std::vector<const Port*> in_use;  // By offset.
  for (Port* port : waiting) {
    std::erase_if(in_use, [&](const Port* other) { return other->last < port->first; });
    port->offset = start;
    auto next = in_use.begin();
    for (; next != in_use.end() && port->offset + size_of(*port) > (*next)->offset; ++next) {
      port->offset = (*next)->offset + size_of(**next);
    }
    in_use.insert(next, port);
    port_bytes_[place] = std::max(port_bytes_[place], port->offset + size_of(*port));
  }
}

void Program::build_graphs() {
  std::size_t bytes = 0;
  for (Stage& stage : stages_) {
    stage.size = count_tensors(stage.roots) + 1;
    size_ += stage.size;
    bytes += ggml_graph_overhead_custom(stage.size, false);
  }
  graphs_ = make_context(0, bytes);
  for (Stage& stage : stages_) {
    stage.graph = ggml_new_graph_custom(graphs_.get(), stage.size, false);
    for (ggml_tensor* root : stage.roots) ggml_build_forward_expand(stage.graph, root);
  }
}

void Program::settle(const ByPlace<ggml_backend_buffer_t>& buffers, bool is_pretended) {
  const auto put = [&](ggml_tensor* tensor, Place in, std::uint64_t offset) {
    if (is_pretended) {
      tensor->buffer = buffers[in];
      return;
    }
    auto* base = static_cast<std::byte*>(ggml_backend_buffer_get_base(buffers[in]));
    ggml_backend_tensor_alloc(buffers[in], tensor, base + offset);
  };
  for (const Port& port : ports_) put(port.tensor, port.place, port.offset);
  for (const Place each : {kDevice, kHost}) {
    if (card_inputs_[each] != nullptr) put(card_inputs_[each], each, 0);
  }
}

void* Program::staging_of(const ggml_tensor* input) const {
  const Port& port = *std::ranges::find(ports_, input, &Port::tensor);
  if (port.place == kHost) return input->data;
  return static_cast<std::byte*>(card_inputs_[kHost]->data) + port.offset;
}

void Program::upload() const {
  if (card_inputs_[kDevice] == nullptr) return;
  ggml_backend_tensor_set(card_inputs_[kDevice], card_inputs_[kHost]->data, 0,
                          ggml_nbytes(card_inputs_[kDevice]));
}

}  // namespace reprise::ggml
