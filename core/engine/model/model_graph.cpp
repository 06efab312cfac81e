#include "core/engine/model/model_graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <reprise/ops.hpp>
#include <set>
#include <utility>

#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/stored_types.hpp"

namespace reprise {
namespace {

using Tensors = ModelGraph::Tensors;

/// What stands behind a reprise_checkpoint.
struct Source {
  const Checkpoint& checkpoint;
  Tensors& tensors;
  KeyBuilder& settings;  ///< Takes each setting that is found.

  static const Source& of(const reprise_checkpoint* view) {
    return *static_cast<const Source*>(view->context);
  }
};

const double* find_numbers(const reprise_checkpoint* view, const char* key, std::size_t* count) {
  const auto* numbers = Source::of(view).checkpoint.numbers(key);
  if (numbers == nullptr) return nullptr;
  Source::of(view)
      .settings.text(key)
      .number(numbers->size())
      .bytes(std::as_bytes(std::span(*numbers)));
  *count = numbers->size();
  return numbers->data();
}

const char* find_text(const reprise_checkpoint* view, const char* key, std::size_t index) {
  const auto* texts = Source::of(view).checkpoint.texts(key);
  if (texts == nullptr || index >= texts->size()) return nullptr;
  Source::of(view).settings.text(key).number(index).text((*texts)[index]);
  return (*texts)[index].c_str();
}

const reprise_tensor* find_tensor(const reprise_checkpoint* view, const char* name) noexcept {
  const auto& [checkpoint, tensors, settings] = Source::of(view);
  const auto stored = checkpoint.tensors.find(name);
  if (stored == checkpoint.tensors.end()) return nullptr;
  return tensors.try_emplace(name, name, stored->second).first->second.view();
}

/// A tensor that is left over may be a part of the model that the family does not know.
void warn_of_unused(const Checkpoint& checkpoint, const ModelGraph& graph) {
  std::vector<std::string_view> unused;
  for (const auto& entry : checkpoint.tensors) {
    const auto starts_it = [&](const std::string& start) { return entry.first.starts_with(start); };
    if (!graph.tensors().contains(entry.first) &&
        std::ranges::none_of(graph.graph().other_parts, starts_it)) {
      unused.push_back(entry.first);
    }
  }
  if (unused.empty()) return;
  log::warning(fmt::format("family {} does not use {} of the model's tensors, such as {}",
                           graph.family(), unused.size(), quote(unused.front())));
}

void warn_of_widened_fp8(const Tensors& tensors) {
  const auto is_fp8 = [](const auto& named) { return named.second.stored().type == kFp8; };
  if (std::ranges::none_of(tensors, is_fp8)) return;
  log::warning(
      "FP8 weights that are kept as stored take four times their size, as F32; model.weights = "
      "\"q8\" holds them in about their own");
}

/// Drops every node that is not `needed`, nor an input of one that is.
void prune(sdk::Graph& graph, std::vector<bool> needed) {
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    if (!needed[index]) continue;
    for (const sdk::Value input : graph.nodes[index].inputs) needed[input] = true;
  }
  std::vector<sdk::Node> kept;
  std::vector<sdk::Value> moved_to(graph.nodes.size());
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    if (!needed[index]) continue;
    moved_to[index] = static_cast<sdk::Value>(kept.size());
    kept.push_back(std::move(graph.nodes[index]));
    for (sdk::Value& input : kept.back().inputs) input = moved_to[input];
  }
  graph.nodes = std::move(kept);
}

}  // namespace

ModelGraph::ModelGraph(const Checkpoint& checkpoint, const PluginHandle<reprise_family>& family,
                       WeightFormat weights, const GraphChoice& choice)
    : family_(family.name),
      family_build_id_(family.build_id),
      view_(nullptr, family.table->release) {
  KeyBuilder settings("settings read");
  Source source{checkpoint, tensors_, settings};
  const reprise_checkpoint view{sizeof view, checkpoint.format, checkpoint.architecture.c_str(),
                                &source,     find_numbers,      find_text,
                                find_tensor};
  try {
    const reprise_graph* described = nullptr;
    if (choice.part.empty()) {
      sdk::checked(family.table->describe, family.table, family.host, &view, &described);
    } else if (family.table->describe_part != nullptr) {
      sdk::checked(family.table->describe_part, family.table, family.host, &view,
                   choice.part.c_str(), &described);
    } else {
      throw sdk::Failure("family " + family_ + " has no part " + choice.part);
    }
    view_.reset(described);
    if (described != nullptr) graph_ = sdk::import_graph(*described);
    if (!graph_.nodes.empty()) vocabulary_ = graph_.nodes.back().width;
    check_rules();
  } catch (const sdk::Failure& failure) {
    throw Error(checkpoint.path.string() + ": " + failure.what());
  }
  settings_digest_ = settings.finish();
  if (choice.part.empty()) warn_of_unused(checkpoint, *this);
  if (choice.part.empty() && weights == WeightFormat::as_stored) warn_of_widened_fp8(tensors_);
  choose_types(weights);
  if (choice.layers > 0) cut(choice.layers);
}

void ModelGraph::cut(std::uint32_t layers) {
  std::vector<bool> wanted;
  wanted.reserve(graph_.nodes.size());
  for (const sdk::Node& node : graph_.nodes) {
    wanted.push_back(!node.name.empty() && node.layer >= 0 && std::cmp_less(node.layer, layers));
  }
  prune(graph_, std::move(wanted));
  if (graph_.nodes.empty()) {
    throw Error(fmt::format(
        "the model's first {} layers have no attention to read; use more layers", layers));
  }
  changed_ = std::make_unique<sdk::ExportedGraph>(graph_);
  std::set<std::string> used;
  for (const sdk::Node& node : graph_.nodes) {
    for (const sdk::Tensor& weight : node.weights) used.insert(weight.name());
  }
  // A tensor of the family's own making may read any of the others.
  if (!std::ranges::all_of(used, [&](const auto& name) { return tensors_.contains(name); })) return;
  std::erase_if(tensors_, [&](const auto& entry) { return !used.contains(entry.first); });
}

std::vector<sdk::Value> ModelGraph::named(std::string_view name) const {
  std::vector<sdk::Value> found;
  for (sdk::Value index = 0; index < graph_.nodes.size(); ++index) {
    if (graph_.nodes[index].name == name) found.push_back(index);
  }
  return found;
}

std::uint32_t ModelGraph::input_width() const {
  const auto input = std::ranges::find(graph_.nodes, "input", &sdk::Node::op);
  return input == graph_.nodes.end() ? 0 : input->width;
}

void ModelGraph::check_rules() const {
  const auto require = [&](bool holds, const std::string& fault) {
    if (!holds) throw Error("family " + family_ + " gave " + fault + "; report it to its maker");
  };
  require(!graph_.nodes.empty() && graph_.trained_context > 0, "no nodes or no trained context");
  require(std::ranges::count(graph_.nodes, "input", &sdk::Node::op) <= 1, "several input nodes");
  for (std::size_t index = 0; index < graph_.nodes.size(); ++index) {
    const sdk::Node& node = graph_.nodes[index];
    require(sdk::checked_width(graph_, index, node) == node.width, "a wrong width for " + node.op);
    // Any token that can be drawn is fed back.
    sdk::ops::require(node.op != "embed" || node.weights[0].rows() >= vocabulary(), node,
                      "a row for every token of the output head");
  }
}

void ModelGraph::choose_types(WeightFormat weights) {
  if (weights == WeightFormat::as_stored) return;
  // A router is small, and its rounding would choose other experts.
  std::set<const sdk::Node*> routers;
  for (const sdk::Node& node : graph_.nodes) {
    if (node.op == "route") routers.insert(&graph_.nodes[node.inputs[0]]);
  }
  const reprise_type type = weights == WeightFormat::q4 ? REPRISE_Q4_0 : REPRISE_Q8_0;
  const auto hold = [&](sdk::Node& node, reprise_type as) {
    if (routers.contains(&node) || node.width == 1) return;
    for (sdk::Tensor& matrix : std::span(node.weights).first(sdk::matrices_of(node).size())) {
      if (const auto held = tensors_.find(matrix.name()); held != tensors_.end()) {
        held->second.hold_as(as);
      } else if (const auto made = node.layer < 0 ? nullptr : quantized(matrix, as)) {
        graph_.owned.push_back(made);
        matrix = made->tensor();
      }
    }
  };
  for (sdk::Node& node : graph_.nodes) hold(node, type);
  // The embeddings and the output head lose the most from four bits.
  for (sdk::Node& node : graph_.nodes) {
    if (node.layer < 0) hold(node, REPRISE_Q8_0);
  }
  if (!graph_.owned.empty()) changed_ = std::make_unique<sdk::ExportedGraph>(graph_);
}

std::string ModelGraph::weight_types() const {
  std::map<std::string_view, std::uint64_t> values;
  for (const sdk::Node& node : graph_.nodes) {
    for (const sdk::Tensor& matrix : sdk::matrices_of(node)) {
      values[matrix.type().name] += matrix.rows() * matrix.columns();
    }
  }
  std::vector<std::string_view> names;
  names.reserve(values.size());
  for (const auto& [name, count] : values) names.push_back(name);
  std::ranges::stable_sort(names, std::greater(),
                           [&](std::string_view name) { return values[name]; });
  return join(names);
}

}  // namespace reprise
