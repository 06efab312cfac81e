#include <reprise/family.h>

#include <reprise/error.hpp>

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
  require(ModelGraph(checkpoint, family, WeightFormat::as_stored).trained_context() > 0,
          "the graph has no trained context");
}

}  // namespace

Rules family_rules(const Subject& subject) {
  return {
      {"it refuses an empty checkpoint, with a reason", [&] { refuses_nothing_at_all(subject); }},
      {"the model's graph keeps the rules of its ops", [&] { describes(subject); }},
      {"the model writes a reply",
       [&] { require(sample_reply(*subject.serve()).reply_tokens > 0, "it wrote none"); }},
  };
}

}  // namespace reprise::check
