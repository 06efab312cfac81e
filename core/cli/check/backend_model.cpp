// A backend on the model that --model names.
#include "core/cli/check/real_model.hpp"
#include "core/cli/check/rounding.hpp"
#include "core/cli/check/scene.hpp"

namespace reprise::check {
namespace {

/// The reference would take minutes, so the cpu backend stands in for it, with its own rounding.
void agrees_with_cpu(const Subject& subject) {
  const Checkpoint checkpoint = subject.checkpoint();
  const ModelGraph model = subject.describe(checkpoint);
  const sdk::Graph& graph = model.graph();
  std::vector<Token> tokens =
      text_tokens(*load_tokenizer(checkpoint, subject.runtime.plugins), kProse);
  tokens.resize(std::min<std::size_t>({tokens.size(), model.trained_context(), 64}));
  // Whatever gives embeddings takes its text whole.
  const std::size_t single = graph.attributes.contains(REPRISE_GRAPH_POOLING) ? 0 : 4;

  // A device may have no room for two of them.
  sdk::Arithmetic arithmetic;
  const auto rows_on = [&](const PluginHandle<reprise_backend>& backend, const sdk::Graph& it,
                           std::size_t alone) {
    const Trial trial = trial_for_text(backend, it, tokens.size());
    arithmetic = trial.arithmetic().with(arithmetic);
    const auto sequence = trial.create();
    Floats rows = trial.feed(sequence, Tokens(tokens).first(tokens.size() - alone));
    std::ranges::copy(trial.feed(sequence, Tokens(tokens).last(alone), 1),
                      std::back_inserter(rows));
    return rows;
  };
  const Floats got = rows_on(backend_of(subject), graph, single);
  const Floats wanted = rows_on(cpu_backend(subject), graph, 0);
  const RoundedGraph rounded(graph, arithmetic, tokens.size(), tokens.size());
  const auto bounds = rounded.bounds(rows_on(cpu_backend(subject), rounded.graph(), 0), wanted);
  // The worst row says little: rounding may choose another expert for a token.
  require_within("error", usual_row_error(got, wanted, model.vocabulary()), bounds.usual_row,
                 "the model's results");
}

void predicts_on_backend(const Subject& subject) {
  const Checkpoint checkpoint = subject.checkpoint();
  require_predictions(subject, checkpoint, subject.describe(checkpoint).graph(),
                      backend_of(subject));
}

}  // namespace

Rules backend_model_rules(const Subject& subject) {
  return {{"the model's results agree with those of cpu", [&] { agrees_with_cpu(subject); }},
          {"the model predicts plain text", [&] { predicts_on_backend(subject); }}};
}

}  // namespace reprise::check
