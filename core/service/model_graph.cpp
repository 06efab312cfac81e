#include "core/service/model_graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <reprise/ops.hpp>

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/base/strings.hpp"

namespace reprise {
namespace {

using Tensors = ModelGraph::Tensors;

/// What stands behind a reprise_checkpoint.
struct Source {
  const Checkpoint& checkpoint;
  Tensors& tensors;

  static const Source& of(const reprise_checkpoint* view) {
    return *static_cast<const Source*>(view->context);
  }
};

const double* find_numbers(const reprise_checkpoint* view, const char* key, std::size_t* count) {
  const auto* numbers = Source::of(view).checkpoint.numbers(key);
  if (numbers == nullptr) return nullptr;
  *count = numbers->size();
  return numbers->data();
}

const char* find_text(const reprise_checkpoint* view, const char* key, std::size_t index) {
  const auto* texts = Source::of(view).checkpoint.texts(key);
  return texts != nullptr && index < texts->size() ? (*texts)[index].c_str() : nullptr;
}

const reprise_tensor* find_tensor(const reprise_checkpoint* view, const char* name) noexcept {
  const auto& [checkpoint, tensors] = Source::of(view);
  const auto stored = checkpoint.tensors.find(name);
  if (stored == checkpoint.tensors.end()) return nullptr;
  return tensors.try_emplace(name, name, stored->second).first->second.view();
}

/// A tensor that is left over may be a part of the model that the family does not know.
void warn_of_unused(const Checkpoint& checkpoint, const Tensors& used, const std::string& family) {
  const std::size_t count = checkpoint.tensors.size() - used.size();
  for (const auto& [name, stored] : checkpoint.tensors) {
    if (used.contains(name)) continue;
    return log::warning(fmt::format("family {} does not use {} of the model's tensors, such as {}",
                                    family, count, quote(name)));
  }
}

bool has_matrix(const sdk::Node& node) { return node.op == "embed" || node.op == "matmul"; }

}  // namespace

ModelGraph::ModelGraph(const Checkpoint& checkpoint, const PluginHandle<reprise_family>& family,
                       WeightFormat weights)
    : family_(family.name), view_(nullptr, family.table->release) {
  Source source{checkpoint, tensors_};
  const reprise_checkpoint view{sizeof view, checkpoint.format, checkpoint.architecture.c_str(),
                                &source,     find_numbers,      find_text,
                                find_tensor};
  try {
    const reprise_graph* described = nullptr;
    sdk::checked(family.table->describe, family.table, family.host, &view, &described);
    view_.reset(described);
    if (described != nullptr) graph_ = sdk::import_graph(*described);
    check_rules();
  } catch (const sdk::Failure& failure) {
    throw Error(checkpoint.path.string() + ": " + failure.what());
  }
  warn_of_unused(checkpoint, tensors_, family.name);
  choose_types(weights);
}

void ModelGraph::check_rules() const {
  const auto require = [&](bool holds, const std::string& fault) {
    if (!holds) throw Error("family " + family_ + " gave " + fault + "; report it to its maker");
  };
  require(!graph_.nodes.empty() && graph_.trained_context > 0, "no nodes or no trained context");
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
  const auto hold = [&](const sdk::Node& node, reprise_type type) {
    if (!has_matrix(node)) return;
    const auto held = tensors_.find(node.weights[0].name());
    if (held != tensors_.end()) held->second.hold_as(type);
  };
  for (const sdk::Node& node : graph_.nodes) {
    hold(node, weights == WeightFormat::q4 ? REPRISE_Q4_0 : REPRISE_Q8_0);
  }
  // The embeddings and the output head lose the most from four bits.
  for (const sdk::Node& node : graph_.nodes) {
    if (node.layer < 0) hold(node, REPRISE_Q8_0);
  }
}

std::string ModelGraph::weight_types() const {
  std::map<std::string_view, std::uint64_t> values;
  for (const sdk::Node& node : graph_.nodes) {
    if (!has_matrix(node)) continue;
    const sdk::Tensor& matrix = node.weights[0];
    values[matrix.type().name] += matrix.rows() * matrix.columns();
  }
  std::vector<std::string_view> names;
  names.reserve(values.size());
  for (const auto& [name, count] : values) names.push_back(name);
  std::ranges::stable_sort(names, std::greater(),
                           [&](std::string_view name) { return values[name]; });
  return join(names);
}

}  // namespace reprise
