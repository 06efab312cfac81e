#include "column_map.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "kernels/layout.hpp"

namespace reprise::cpu {
namespace {

/// The kernels for rows take so many values at a time.
constexpr std::size_t kVectorColumns = row_floats(1);

bool is_elementwise(const sdk::Graph& graph, const sdk::Node& node) {
  constexpr std::array kOps = {"add",  "mul",  "swiglu", "sigmoid_gate", "sigmoid",
                               "tanh", "gelu", "clamp",  "scale",        "scale_by_position"};
  return std::ranges::count(kOps, node.op) > 0 &&
         std::ranges::all_of(node.inputs,
                             [&](sdk::Value x) { return graph.nodes[x].width == node.width; });
}

std::optional<ColumnMap> map_of_row_op(const sdk::Graph& graph, const sdk::Node& node) {
  if (is_elementwise(graph, node)) return ColumnMap{kVectorColumns};
  if (node.op == "rms_norm") {
    const std::size_t run = norm_run(node);
    // A row that is narrower than the embedding, such as a single head's, is one small piece.
    if (run >= std::max(node.width, graph.nodes[0].width)) return {};
    return ColumnMap{run};
  }
  if (node.op == "rope") {
    // Its other input is a cos_sin, which is never made in pieces.
    return ColumnMap{node.integer("head_size"), [](std::size_t input, Range columns) {
                       return input == 0 ? columns : Range{};
                     }};
  }
  if (node.op == "indexed_rows") {
    const std::size_t route = graph.input_width(node, 0);
    return ColumnMap{node.width / (route / 2), [route](std::size_t, Range) {
                       return Range{0, route};
                     }};
  }
  if (node.op == "ngram_embed") {
    return ColumnMap{node.weights[0].columns(),
                     [ids = graph.input_width(node, 0)](std::size_t, Range) {
                       return Range{0, ids};
                     }};
  }
  if (node.op != "slice") return {};
  return ColumnMap{kVectorColumns, [slice = Slice(node)](std::size_t, Range columns) {
                     return Range{slice.source(columns.first), slice.source(columns.end - 1) + 1};
                   }};
}

ColumnMap map_of_prepare(const DeltaShape& shape) {
  return {shape.key_size, [shape](std::size_t input, Range columns) -> Range {
            if (input < 2) return columns.within(input * shape.keys(), shape.keys());
            if (input == 2) return {};
            return gate_heads(shape, columns);
          }};
}

bool cuts_into(std::size_t parts, const sdk::Graph& graph,
               const std::vector<Instruction>& instructions) {
  std::map<std::size_t, std::size_t> part_widths;  // by buffer
  for (const Instruction& instruction : instructions) {
    const std::optional<ColumnMap> map = column_map(graph, instruction);
    const std::size_t columns = column_count(graph, instruction);
    if (!map || columns % (parts * map->grain) != 0) return false;
    const std::size_t width = columns / parts;
    for (std::size_t input = 0; input < instruction.inputs.size(); ++input) {
      const auto written = part_widths.find(instruction.inputs[input]);
      for (std::size_t part = 0; written != part_widths.end() && part < parts; ++part) {
        const Range read = map->reads(input, {part * width, (part + 1) * width});
        if (read.within(part * written->second, written->second).size() < read.size()) return false;
      }
    }
    part_widths[instruction.output] = width;
  }
  return true;
}

}  // namespace

std::size_t column_count(const sdk::Graph& graph, const Instruction& instruction) {
  const sdk::Node& node = graph.nodes[instruction.node];
  switch (instruction.kind) {
    case Instruction::Kind::encode:
      return node.weights[0].columns();
    case Instruction::Kind::runs:
      return graph.input_width(node, 0);
    case Instruction::Kind::store:
      return graph.input_width(node, 1);
    case Instruction::Kind::prepare:
      return DeltaShape(graph, node).prepared_width();
    default:
      return node.width;
  }
}

std::optional<ColumnMap> column_map(const sdk::Graph& graph, const Instruction& instruction) {
  const sdk::Node& node = graph.nodes[instruction.node];
  switch (instruction.kind) {
    case Instruction::Kind::row_op:
      return map_of_row_op(graph, node);
    case Instruction::Kind::encode:
      return ColumnMap{kBlockColumns};
    case Instruction::Kind::runs:
      return ColumnMap{node.weights[0].columns()};
    case Instruction::Kind::store:
      return ColumnMap{key_size(graph, node)};
    case Instruction::Kind::prepare:
      return map_of_prepare(DeltaShape(graph, node));
    case Instruction::Kind::output:
      return ColumnMap{kVectorColumns};
    case Instruction::Kind::convolve:
      return node.op == "convolution" ? std::optional(ColumnMap{kVectorColumns}) : std::nullopt;
    default:
      return {};
  }
}

std::size_t independent_parts(const sdk::Graph& graph, const std::vector<Instruction>& instructions,
                              std::size_t most) {
  for (std::size_t parts = most; parts > 1; --parts) {
    if (cuts_into(parts, graph, instructions)) return parts;
  }
  return 1;
}

}  // namespace reprise::cpu
