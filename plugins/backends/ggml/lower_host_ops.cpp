// The nodes of HostNodes. A subgraph is one stage on the host; or for a long prompt, its nodes are
// lowered for the card like any others.
#include "lowering.hpp"

namespace reprise::ggml {

bool Lowering::lower_on_host(sdk::Value index) {
  const HostNodes& host = layout_.host_nodes;
  const std::optional<std::size_t> own = host.subgraph_of(index);
  const std::int64_t count = whole_[index] ? tokens_ : outputs_;
  if (!own || host.visits(*own, count)) return false;
  claim_tensors();
  index_ = index;
  const cpu::Subgraph& subgraph = host.subgraphs()[*own];
  if (index != subgraph.nodes[0]) return true;

  program_.enter(kHost, true);
  HostNodes::Call call{*own, {}, {}};
  for (const sdk::Value source : subgraph.inputs) {
    const Lowered& value = values_[source];
    call.inputs.push_back({program_.carry(value.rows),
                           value.ids.tensor != nullptr ? program_.carry(value.ids) : nullptr,
                           whole_[source]});
  }
  for (const sdk::Value result : subgraph.outputs) {
    const sdk::Node& made = layout_.graph.nodes[result];
    Lowered& value = values_[result];
    if (made.op == "route") {
      value.ids = program_.room(GGML_TYPE_I32, {made.width / 2, count, 1});
      value.rows = program_.room(GGML_TYPE_F32, {1, made.width / 2, count});
    } else {
      value.rows = program_.room(GGML_TYPE_F32, {made.width, count, 1});
    }
    call.outputs.push_back({value.rows.tensor, value.ids.tensor, whole_[result]});
  }
  program_.call([&host, call](const Given& given) { host.run(call, given); });
  return true;
}

ggml_tensor* Lowering::unpacked(const ggml_tensor* matrices) {
  ggml_tensor* copy =
      program_.room(matrices->type, {matrices->ne[0], matrices->ne[1], matrices->ne[2]}).tensor;
  program_.call([&host = layout_.host_nodes, index = index_, copy](const Given& /*given*/) {
    host.send(index, copy);
  });
  return copy;
}

}  // namespace reprise::ggml
