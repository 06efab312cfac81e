// What the rules do with the model that --model names: run its graph, and see how well it predicts.
#pragma once

#include "core/cli/check/trial.hpp"
#include "core/engine/model/model_graph.hpp"

namespace reprise::check {

inline constexpr const char* kProse =
    "When the rain stopped, the children put on their boots and went out into the garden. The "
    "grass was wet, and there was a pool of water under the old apple tree. Their mother watched "
    "them from the kitchen window while she made a cup of tea. After an hour they were cold and "
    "hungry, so they came back into the house, washed their hands and sat down at the table.";

/// Returns the tokens of a text that no template has framed, with those that the model expects
/// first.
std::vector<Token> text_tokens(const Tokenizer& tokenizer, const std::string& text);

/// Returns up to 64 tokens: of the prose for the user's model, and any for a sample, which has no
/// tokenizer. A trained model makes far more of a rounding in nonsense.
std::vector<Token> short_text(const Subject& subject, const Checkpoint& checkpoint,
                              const ModelGraph& model);

/// Loads a graph for the rows of one text of so many tokens.
Trial trial_for_text(const PluginHandle<reprise_backend>& backend, const sdk::Graph& graph,
                     std::size_t tokens);

/// Throws unless `graph`, on that backend, gives what `trusted` does on cpu, but for the rounding
/// of both. The reference would take minutes.
void require_same_results(const Subject& subject, const PluginHandle<reprise_backend>& backend,
                          const sdk::Graph& graph, const sdk::Graph& trusted, Tokens tokens,
                          const std::string& what);

/// Returns whether the model is large enough to know English. A smaller one is taken for a
/// generated one, whose predictions say nothing.
bool knows_english(const Checkpoint& checkpoint);

/// Throws unless the graph, on that backend, predicts plain English and can repeat it. Throws
/// Skipped for a model that gives embeddings, or that does not know English.
void require_predictions(const Subject& subject, const Checkpoint& checkpoint,
                         const sdk::Graph& graph, const PluginHandle<reprise_backend>& backend);

}  // namespace reprise::check
