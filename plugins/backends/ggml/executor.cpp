#include "executor.hpp"

#include <algorithm>

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// Whether a program of one shape will do for another. As requests come and go, the rows in use
/// take many sizes, and to read a quarter more costs less than a new program for each.
bool serves(const Shape& kept, const Shape& wanted) {
  const auto* step = std::get_if<StepShape>(&kept);
  const auto* other = std::get_if<StepShape>(&wanted);
  if (step == nullptr || other == nullptr || step->tokens != other->tokens ||
      step->attention.size() != 1 || other->attention.size() != 1) {
    return kept == wanted;
  }
  StepShape widened = *other;
  for (const Pool pool : {kTokenPool, kWindowPool}) {
    std::uint64_t& rows = widened.attention[0].zones[pool].rows;
    const std::uint64_t most = rows + std::max<std::uint64_t>(rows / 4, kGrain);
    rows = std::clamp(step->attention[0].zones[pool].rows, rows, most);
  }
  return *step == widened;
}

/// Gives the program's ports no memory, but buffers that say where they are.
ByPlace<Owned<ggml_backend_buffer>> pretend_ports(const Device& device, Program& program) {
  ByPlace<Owned<ggml_backend_buffer>> buffers;
  for (const Place place : {kDevice, kHost}) {
    buffers[place].reset(ggml_backend_buft_alloc_buffer(device.memory(place), 0));
  }
  program.settle({buffers[kDevice].get(), buffers[kHost].get()}, true);
  return buffers;
}

}  // namespace

ProgramSize measure(const Device& device, Program& program) {
  const auto buffers = pretend_ports(device, program);
  ProgramSize size{.ports = {program.port_bytes(kDevice), program.port_bytes(kHost)}};
  for (const Program::Stage& stage : program.stages()) {
    std::uint64_t& most = size.scratch[stage.place];
    most = std::max(most, Scratch(device, stage.place).measure(stage));
  }
  return size;
}

std::uint64_t Executor::port_bytes(Place place) const {
  return ports_[place] ? ggml_backend_buffer_get_size(ports_[place].get()) : 0;
}

void Executor::make_room_for_ports(const Program& program) {
  for (const Place place : {kDevice, kHost}) {
    if (program.port_bytes(place) <= port_bytes(place)) continue;
    forget();
    ports_[place].reset();
    ports_[place].reset(ggml_backend_buft_alloc_buffer(layout_.device.port_memory(place),
                                                       program.port_bytes(place)));
    if (!ports_[place]) out_of_memory(layout_.device, place);
    // CUDA then clears what follows a matrix that was brought, which its kernels read.
    ggml_backend_buffer_set_usage(ports_[place].get(), GGML_BACKEND_BUFFER_USAGE_COMPUTE);
  }
}

void Executor::reserve(Program& program) {
  make_room_for_ports(program);
  const auto buffers = pretend_ports(layout_.device, program);
  for (const Program::Stage& stage : program.stages()) scratch_[stage.place].reserve(stage);
}

void Executor::forget() {
  common_.clear();
  uncommon_.clear();
}

void Executor::build(const Shape& shape, Entries& entries) {
  Entries built;
  Program& program = built.emplace_back(layout_, shape).lowered.program();
  make_room_for_ports(program);
  program.settle({ports_[kDevice].get(), ports_[kHost].get()}, false);
  entries.splice(entries.begin(), built);
  ++programs_built_;
}

Lowering& Executor::prepare(const Shape& shape, bool is_common) {
  Entries& entries = is_common ? common_ : uncommon_;
  const auto found =
      std::ranges::find_if(entries, [&](const Entry& entry) { return serves(entry.shape, shape); });
  if (found != entries.end()) {
    entries.splice(entries.begin(), entries, found);
  } else {
    if (entries.size() == (is_common ? kKept : 1)) entries.pop_back();
    build(shape, entries);
  }
  Lowering& lowered = entries.front().lowered;
  for (Program::Stage& stage : lowered.program().stages()) scratch_[stage.place].adopt(stage);
  return lowered;
}

void Executor::run(Lowering& lowered, const Given& given) {
  fill_inputs(lowered, given);
  lowered.program().upload();
  for (Program::Stage& stage : lowered.program().stages()) {
    for (const Program::Copy& copy : stage.copies) ggml_backend_tensor_copy(copy.from, copy.to);
    for (const Program::Call& call : stage.calls) call(given);
    if (stage.roots.empty()) continue;
    scratch_[stage.place].adopt(stage);  // A later stage may have made the scratch grow.
    layout_.device.compute(stage.place, stage.graph);
  }
}

}  // namespace reprise::ggml
