#include <reprise/family.h>

#include <future>
#include <reprise/error.hpp>

#include "core/chat/embed/load_embedder.hpp"
#include "core/cli/check/rules.hpp"
#include "core/engine/model/model_graph.hpp"
#include "core/engine/plugin/descriptor.hpp"
#include "core/lib/hub/locate.hpp"

namespace reprise::check {
namespace {

void refuses_nothing_at_all(const Subject& subject) {
  const auto [name, table, host, build_id] =
      subject.handle<reprise_family>(REPRISE_FAMILY_INTERFACE);
  const std::vector<std::string> architectures = list_strings(table->architectures);
  require(!architectures.empty(), "it names no architecture");
  for (const std::string& architecture : architectures) {
    for (const std::int32_t format : {REPRISE_FORMAT_GGUF, REPRISE_FORMAT_HUGGING_FACE}) {
      const reprise_checkpoint empty{
          sizeof empty,
          format,
          architecture.c_str(),
          nullptr,
          [](const reprise_checkpoint*, const char*, std::size_t*) -> const double* { return {}; },
          [](const reprise_checkpoint*, const char*, std::size_t) -> const char* { return {}; },
          [](const reprise_checkpoint*, const char*) -> const reprise_tensor* { return {}; }};
      const reprise_graph* graph = nullptr;
      auto error = sdk::sized<reprise_error>();
      require(table->describe(table, host, &empty, &graph, &error) != REPRISE_OK,
              "it gave a graph");
      require(error.message[0] != '\0', "it gave no reason");
      require(
          table->describe_part == nullptr ||
              table->describe_part(table, host, &empty, "unheard-of", &graph, &error) != REPRISE_OK,
          "it gave a graph for a part that does not exist");
    }
  }
}

void describes(const Subject& subject) {
  if (!subject.has_model) throw Skipped("it takes a model; add --model");
  const auto family = subject.handle<reprise_family>(REPRISE_FAMILY_INTERFACE);
  const Checkpoint checkpoint =
      open_checkpoint(locate_model(subject.runtime.settings.model.source).path);
  require(
      std::ranges::count(list_strings(family.table->architectures), checkpoint.architecture) > 0,
      "the model's architecture is " + checkpoint.architecture + ", which it does not name");
  const ModelGraph graph(checkpoint, family, WeightFormat::as_stored);
  require(graph.trained_context() > 0, "the graph has no trained context");
  require(graph.graph().attributes.contains(REPRISE_GRAPH_POOLING) ==
              gives_embeddings(subject.runtime, checkpoint),
          "`gives_embeddings` does not agree with whether the graph has a pooling");
}

void answers(const Subject& subject) {
  if (!subject.has_model) throw Skipped("it takes a model; add --model");
  const LocatedModel located = locate_model(subject.runtime.settings.model.source);
  if (!gives_embeddings(subject.runtime, open_checkpoint(located.path))) {
    return require(sample_reply(*subject.serve()).reply_tokens > 0, "it wrote none");
  }
  std::promise<Embeddings> answer;
  const auto embedder = load_embedder(subject.runtime, located, located.name);
  embedder->submit({embedder->tokens_of("one two"), embedder->tokens_of("a b c d e")}, nullptr,
                   [&](Embeddings given) { answer.set_value(std::move(given)); });
  const Embeddings result = answer.get_future().get();
  require(result.outcome == Embeddings::Outcome::done, result.failure);
  const auto second = result.values.begin() + embedder->dimensions();
  require(!std::equal(result.values.begin(), second, second), "two texts gave one embedding");
}

}  // namespace

Rules family_rules(const Subject& subject) {
  return {
      {"it refuses an empty checkpoint, with a reason", [&] { refuses_nothing_at_all(subject); }},
      {"the model's graph keeps the rules of its ops", [&] { describes(subject); }},
      {"the model writes a reply, or gives embeddings", [&] { answers(subject); }},
  };
}

}  // namespace reprise::check
