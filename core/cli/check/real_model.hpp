// What the rules do with the model that --model names: run its graph, and see how well it predicts.
#pragma once

#include "core/cli/check/trial.hpp"
#include "core/engine/model/model_graph.hpp"

namespace reprise::check {

/// Returns the tokens of a paragraph of plain English, as the model takes a text.
std::vector<Token> prose_tokens(const Tokenizer& tokenizer);

/// Loads a graph for the rows of one text of so many tokens.
Trial trial_for_text(const PluginHandle<reprise_backend>& backend, const sdk::Graph& graph,
                     std::size_t tokens);

/// Returns whether the model is large enough to know English. A smaller one is taken for a
/// generated one, whose predictions say nothing.
bool knows_english(const Checkpoint& checkpoint);

/// Throws unless the graph, on that backend, predicts plain English and can repeat it. Throws
/// Skipped for a model that gives embeddings, or that does not know English.
void require_predictions(const Subject& subject, const Checkpoint& checkpoint,
                         const sdk::Graph& graph, const PluginHandle<reprise_backend>& backend);

}  // namespace reprise::check
