#include "delegation.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace reprise::cpu {
namespace {

bool may_be_offered(const sdk::Node& node, const Instruction& instruction) {
  constexpr std::array kRowOps = {"rms_norm", "layer_norm",   "add",
                                  "swiglu",   "sigmoid_gate", "gelu"};
  return instruction.kind == Instruction::Kind::product ||
         (instruction.kind == Instruction::Kind::row_op &&
          std::ranges::count(kRowOps, node.op) > 0 && !node.attributes.contains("run"));
}

}  // namespace

Delegation::Delegation(const sdk::Graph& graph, const StateLayout& state, const sdk::Limits& limits,
                       const Kernels& kernels)
    : table_(limits.delegate),
      host_(limits.delegate_host),
      has_recurrence_(state.recurrent_bytes() > 0) {
  if (table_ == nullptr) return;
  std::map<sdk::Value, std::uint32_t> most_rows;
  for (const StagePlan& stage : make_schedule(graph, state, limits, kernels, {}, 1).stages) {
    const std::uint32_t rows = stage.wanted_rows_only ? limits.step_outputs : limits.step_tokens;
    stage.for_each_instruction([&](const Instruction& instruction) {
      if (rows > 0 && may_be_offered(graph.nodes[instruction.node], instruction))
        most_rows[instruction.node] = rows;
    });
  }
  for (const auto& [node, rows] : most_rows) {
    Offer& offer = offers_.emplace_back(Offer{node});
    for (const sdk::Value input : graph.nodes[node].inputs)
      offer.input_widths.push_back(graph.nodes[input].width);
    offer.view = {sizeof(reprise_offer), nullptr, offer.input_widths.data(), rows, &offer};
  }
  least_rows_.resize(offers_.size());
  reprise_share share{sizeof share, least_rows_.data()};
  const sdk::ExportedGraph exported(graph);
  sdk::checked(table_->plan, table_, host_, list(exported).data(), offers_.size(), &share);
  bytes_ = share.bytes;
  for (std::size_t i = 0; i < offers_.size(); ++i) {
    if (least_rows_[i] > 0) taken_.insert(offers_[i].node);
  }
}

Delegation::~Delegation() {
  if (ops_ != nullptr) table_->unload(ops_);
}

std::vector<const reprise_offer*> Delegation::list(const sdk::ExportedGraph& graph) {
  std::vector<const reprise_offer*> views;
  for (Offer& offer : offers_) {
    offer.view.node = graph.get()->nodes[offer.node];
    views.push_back(&offer.view);
  }
  return views;
}

void Delegation::read_matrix(const reprise_offer* view, std::uint64_t first_row,
                             std::uint64_t row_count, float* rows) {
  const auto& offer = *static_cast<const Offer*>(view->context);
  for (std::uint64_t row = 0; row < row_count; ++row) {
    offer.matrix->decode_row(first_row + row, rows + row * offer.columns);
  }
}

void Delegation::load(const sdk::Graph& graph, const Weights& weights, sdk::Traits& traits) {
  if (table_ == nullptr) return;
  for (Offer& offer : offers_) {
    const sdk::Node& node = graph.nodes[offer.node];
    if (node.op != "matmul") continue;
    offer.matrix = &weights.matrix(node);
    offer.columns = node.weights[0].columns();
    offer.view.read_matrix = read_matrix;
  }
  reprise_traits own{sizeof own, 0, "", ""};
  const sdk::ExportedGraph exported(graph);
  sdk::checked(table_->load, table_, host_, list(exported).data(), offers_.size(), &ops_, &own);
  // Where the size of a step decides who computes a row, batching changes its bits.
  const bool always = std::ranges::all_of(least_rows_, [](auto rows) { return rows <= 1; });
  is_exact_ = traits.exact = traits.exact && own.exact != 0 && always && !has_recurrence_;
  std::uint64_t shares = 0;
  for (const std::uint32_t rows : least_rows_) shares = shares * 1'000'003 + rows;
  traits.numerics += std::string("+") + own.numerics + '/' + std::to_string(shares);
  traits.device = own.device + ("; all else on the CPU, " + traits.device);
  own.attention = REPRISE_PRECISION_F32;  // It is offered none.
  traits.arithmetic = traits.arithmetic.with(sdk::Arithmetic::of(own));
}

/// An exact model's step fails with the delegate. Any other goes on without it, as one with a
/// recurrent state must: that has moved on by now, and a step that fails may change nothing.
bool Delegation::try_run(const reprise_op_call& call) {
  if (has_failed_ || call.rows < least_rows_[call.offer]) return false;
  try {
    sdk::checked(table_->run, ops_, &call);
  } catch (const sdk::Failure& failure) {
    if (is_exact_) throw;
    has_failed_ = true;
    sdk::Host(host_).log(REPRISE_LOG_WARNING,
                         failure.what() + std::string("; its ops run on the CPU until a restart"));
  }
  return !has_failed_;
}

Stage Delegation::wrap(const Bindings& bindings, const Instruction& instruction, Stage own) {
  const std::size_t offer =
      std::ranges::find(offers_, instruction.node, &Offer::node) - offers_.begin();
  std::vector<const float*> inputs;
  std::vector<std::size_t> strides;
  for (const std::size_t buffer :
       std::span(instruction.inputs).last(bindings.node(instruction).inputs.size())) {
    inputs.push_back(bindings.floats(buffer).data);
    strides.push_back(bindings.floats(buffer).stride);
  }
  return [=, this, output = bindings.floats(instruction.output), own = std::move(own)](Rows rows) {
    const auto count = static_cast<std::uint32_t>(rows.size());
    if (!try_run({sizeof(reprise_op_call), offer, count, inputs.data(), strides.data(), output.data,
                  output.stride})) {
      own(rows);
    }
  };
}

}  // namespace reprise::cpu
