#include <reprise/family.h>

#include <cmath>
#include <future>
#include <reprise/error.hpp>

#include "core/chat/embed/load_embedder.hpp"
#include "core/cli/check/family_graphs.hpp"
#include "core/cli/check/real_model.hpp"
#include "core/cli/check/sample.hpp"
#include "core/engine/plugin/descriptor.hpp"
#include "core/lib/base/platform.hpp"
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

using GraphRule = std::function<void(const Subject&, const Checkpoint&, const ModelGraph&)>;

/// Tries a rule on the user's model, or else on each of the family's samples of a main model.
void on_models(const Subject& subject, const GraphRule& rule) {
  const auto family = subject.handle<reprise_family>(REPRISE_FAMILY_INTERFACE);
  const auto try_on = [&](const Checkpoint& checkpoint) {
    require(
        std::ranges::count(list_strings(family.table->architectures), checkpoint.architecture) > 0,
        "the model's architecture is " + checkpoint.architecture + ", which it does not name");
    rule(subject, checkpoint, ModelGraph(checkpoint, family, WeightFormat::as_stored));
  };
  if (subject.has_model) return try_on(subject.checkpoint());
  std::vector<Sample> samples = read_samples({&subject.plugin}).all;
  std::erase_if(samples, [](const Sample& it) { return !it.part.empty() || !it.timed.empty(); });
  if (samples.empty()) throw Skipped("it takes a model; add --model");
  for (const Sample& sample : samples) {
    try {
      try_on(generate(sample, sample.repeats));
    } catch (const Error& fault) {
      throw Error("sample " + sample.name + ": " + fault.what());
    }
  }
}

void describes(const Subject& subject, const Checkpoint& checkpoint, const ModelGraph& model) {
  require(model.graph().attributes.contains(REPRISE_GRAPH_POOLING) ==
              gives_embeddings(subject.runtime, checkpoint),
          "`gives_embeddings` does not agree with whether the graph has a pooling");
}

/// Published models may have tensors to spare, and their predictions show whether those are missed.
void uses_its_tensors(const Subject& subject, const Checkpoint& checkpoint,
                      const ModelGraph& model) {
  require_no_idle_weights(model);
  for (const auto& entry : checkpoint.tensors) {
    const auto starts_it = [&](const std::string& start) { return entry.first.starts_with(start); };
    if (model.tensors().contains(entry.first) ||
        std::ranges::any_of(model.graph().other_parts, starts_it))
      continue;
    subject.remark = "but it does not use " + entry.first;
    require(knows_english(checkpoint),
            "it does not use " + entry.first + ", which is not among its `other_parts`");
  }
}

void heeds_earlier_tokens(const Subject& subject, const Checkpoint& /*checkpoint*/,
                          const ModelGraph& model) {
  std::vector<Token> tokens{5, 6, 7, 8, 9, 10};
  const Trial trial = trial_for_text(cpu_backend(subject), model.graph(), tokens.size());
  const Floats first = trial.feed(trial.create(), tokens);
  require(std::ranges::all_of(first, [](float it) { return std::isfinite(it); }),
          "its results are not finite");
  ++tokens[2];
  const Floats second = trial.feed(trial.create(), tokens);
  require(
      !std::equal(first.end() - model.vocabulary(), first.end(), second.end() - model.vocabulary()),
      "the last token's result does not depend on an earlier token");
}

/// The subject may have taken the name of the shipped family, as a copy of its source does.
void agrees_with_shipped(const Subject& subject) {
  const std::filesystem::path folder = install_folder() / "lib/reprise/plugins";
  if (std::filesystem::equivalent(subject.plugin.file().parent_path(), folder))
    throw Skipped("no other shipped family takes the model");
  PluginRegistry shipped({folder}, {}, folder);
  bool was_tried = false;
  on_models(subject, [&](const Subject& /*it*/, const Checkpoint& checkpoint,
                         const ModelGraph& model) {
    std::optional<ModelGraph> trusted;
    try {
      trusted.emplace(checkpoint, shipped.family(checkpoint.architecture), WeightFormat::as_stored);
    } catch (const Error&) {
      return;  // That is what a new family is for.
    }
    was_tried = true;
    require_same_results(
        subject, cpu_backend(subject), model.graph(), trusted->graph(),
        short_text(subject, checkpoint, *trusted),
        "against the family " + trusted->family() + " (`reprise compare` names the node)");
  });
  if (!was_tried) throw Skipped("no other shipped family takes the model");
}

void predicts(const Subject& subject) {
  const Checkpoint checkpoint = subject.checkpoint();
  const ModelGraph model(checkpoint, subject.handle<reprise_family>(REPRISE_FAMILY_INTERFACE),
                         subject.runtime.settings.model.weights);
  require_predictions(subject, checkpoint, model.graph(), cpu_backend(subject));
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
  const auto with_graph = [&](const GraphRule& rule) {
    return [&subject, rule] { on_models(subject, rule); };
  };
  return {
      {"it refuses an empty checkpoint, with a reason", [&] { refuses_nothing_at_all(subject); }},
      {"the model's graph keeps the rules of its ops", with_graph(describes)},
      {"the graph uses the model's tensors", with_graph(uses_its_tensors)},
      {"the graph follows the model's settings",
       with_graph([](const Subject& it, const Checkpoint& checkpoint, const ModelGraph& /*model*/) {
         require_settings_followed(checkpoint, it.handle<reprise_family>(REPRISE_FAMILY_INTERFACE));
       })},
      {"the graph knows the order of tokens",
       with_graph([](const Subject& /*it*/, const Checkpoint& /*checkpoint*/,
                     const ModelGraph& model) { require_sense_of_order(model.graph()); })},
      {"the results are finite, and heed earlier tokens", with_graph(heeds_earlier_tokens)},
      {"the results agree with those of the shipped family", [&] { agrees_with_shipped(subject); }},
      {"the model predicts plain text", [&] { predicts(subject); }},
      {"the model writes a reply, or gives embeddings", [&] { answers(subject); }},
  };
}

}  // namespace reprise::check
