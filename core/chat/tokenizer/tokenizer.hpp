// The host's side of reprise.tokenizer: a checkpoint's vocabulary, as the plugin that took it reads
// it. sdk/include/reprise/tokenizer.h says what such a plugin promises.
#pragma once

#include <reprise/tokenizer.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/plugin/handle.hpp"
#include "core/lib/base/prompt_text.hpp"
#include "core/lib/base/token.hpp"

namespace reprise {

struct Checkpoint;
class PluginRegistry;

/// Turns text into tokens, and tokens into bytes. Any number of threads may use it at once. Of its
/// functions, only `encode` and `find` call the plugin; the others read a table.
class Tokenizer {
 public:
  /// Opens the checkpoint with the first of `plugins` that takes it, and keeps no reference to
  /// either. It is for the main thread. Throws Error if a plugin finds the vocabulary damaged, or,
  /// with every plugin's reason, if none takes it.
  Tokenizer(const Checkpoint& checkpoint, std::span<const PluginHandle<reprise_tokenizer>> plugins);

  /// Returns the tokens of a text, and adds none of its own. Control tokens are recognised only
  /// outside the literal spans. Every id is below `size`. Throws Error if the plugin fails.
  std::vector<Token> encode(const PromptText& prompt) const;
  /// Returns the token that the checkpoint's files spell in this way. It may take linear time.
  std::optional<Token> find(std::string_view spelling) const;

  /// Returns a token's bytes, which need not be whole characters. An id with no token has none.
  std::string_view piece(Token token) const {
    return has(token) ? pieces_[token] : std::string_view();
  }
  bool is_control(Token token) const { return has(token) && control_[token]; }
  /// Returns the bytes that a token adds to a reply: none for a control token, unless it is among
  /// `markers`.
  std::string_view shown(Token token, std::span<const Token> markers = {}) const;
  /// Returns one more than the highest id.
  std::size_t size() const { return pieces_.size(); }

  /// The model expects these tokens before a text that no template has framed.
  const std::vector<Token>& prefix() const { return prefix_; }
  /// The model expects these tokens after a whole text that it is not to continue.
  const std::vector<Token>& suffix() const { return suffix_; }
  /// These end a reply, beside those that the checkpoint lists. TextAssets has them all.
  const std::vector<Token>& end_tokens() const { return end_tokens_; }
  /// This token stands for what the vocabulary cannot spell. Literal text may give it, even if it
  /// is a control token.
  std::optional<Token> unknown() const { return unknown_; }
  /// Says whether the pieces of a text's tokens may spell another text, as after folding its case.
  bool is_lossy() const { return is_lossy_; }

  /// Returns the name of the plugin that took the checkpoint.
  const std::string& plugin() const { return plugin_; }
  /// This changes whenever the plugin may have come to give other ids for a text. The key of stored
  /// tokens covers it, unless it is empty, as it is for a shipped plugin at its first revision.
  const std::string& build_id() const { return build_id_; }
  /// Returns what the plugin's tables and the host's take together.
  std::uint64_t memory_bytes() const { return plugin_bytes_ + size() * sizeof(std::string_view); }

 private:
  bool has(Token token) const { return token >= 0 && static_cast<std::size_t>(token) < size(); }
  void read_vocabulary();
  std::vector<Token> read_tokens(const Token* tokens, std::size_t count) const;
  void require_known(std::span<const Token> tokens) const;
  [[noreturn]] void blame_plugin(std::string_view fault) const;

  std::string plugin_;
  std::string build_id_;
  reprise_tokenizer table_{};
  std::unique_ptr<reprise_text_encoder, void (*)(reprise_text_encoder*)> encoder_{nullptr, nullptr};
  std::vector<std::string_view> pieces_;  ///< The bytes are the encoder's.
  std::vector<bool> control_;
  std::vector<Token> prefix_;
  std::vector<Token> suffix_;
  std::vector<Token> end_tokens_;
  std::optional<Token> unknown_;
  bool is_lossy_ = false;
  std::uint64_t plugin_bytes_ = 0;
};

/// Offers the checkpoint to every tokenizer plugin that can run here, those of plugins.path first.
/// It is for the main thread, and throws Error as Tokenizer's constructor does.
std::shared_ptr<const Tokenizer> load_tokenizer(const Checkpoint& checkpoint,
                                                PluginRegistry& plugins);

}  // namespace reprise
