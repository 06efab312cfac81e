// One side of a comparison: a model, as some settings have it run.
#pragma once

#include <cstdint>
#include <optional>
#include <reprise/kv_rows.hpp>
#include <string>
#include <vector>

#include "core/cli/compare/piece.hpp"
#include "core/engine/model/load_model.hpp"

namespace reprise::compare {

/// A text's last tokens are fed one at a time, since backends decode with other kernels.
inline std::size_t decoded_of(std::size_t tokens) { return std::min<std::size_t>(16, tokens / 2); }

/// It holds no weights between calls, so two need no more memory than one.
class Setup {
 public:
  /// Reads the settings, and finds the model. Throws Error, as all its functions may.
  Setup(std::string name, const Overrides& overrides);

  /// Returns "A" or "B".
  const std::string& name() const { return name_; }
  Runtime& runtime() { return runtime_; }
  const Checkpoint& checkpoint() const { return checkpoint_; }

  /// Plans for a text, within memory.limit. The functions below need this first.
  void prepare(std::vector<Token> text);
  std::size_t tokens() const { return text_.size(); }
  const sdk::Graph& graph() const { return loader_->graph().graph(); }
  /// Returns what holds the keys and the values of an attention node.
  sdk::KvQuantizers quantizers(sdk::Value attention) const;
  /// Returns the family, the weights, the KV layout and the backend, for people.
  std::string description() const;

  /// Loads the whole model, and returns its logits after each of the text's last 512 tokens.
  /// Throws sdk::Failure if the backend fails.
  Rows logits();
  /// Loads a piece, and returns its rows for the text; of the logits, only the last 64. Throws as
  /// `logits` does, or check::Skipped if the backend declines the piece.
  Rows run(const Piece& piece, const std::vector<Rows>& inputs);

 private:
  Rows run(const sdk::Graph& graph, const std::vector<Token>& tokens, std::size_t wanted);

  std::string name_;
  Runtime runtime_;
  PluginHandle<reprise_backend> backend_;
  Checkpoint checkpoint_;
  std::optional<ModelLoader> loader_;
  reprise_limits limits_{};
  std::vector<Token> text_;
  std::string device_;
};

}  // namespace reprise::compare
