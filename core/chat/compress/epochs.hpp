// Takes one request through the epochs of its conversation.
//
// An *epoch* is one call of the plugin, made when a prompt passes the high-water mark. Between
// epochs the prompt only grows at its end. Epochs are a left fold over the turns: each sees only
// the messages up to its own request. So a later question changes no earlier cut, and a server that
// meets a long conversation for the first time makes the same epochs, one by one. Once an epoch
// leaves its prompt over the context, the fold skips to the conversation's end.
#pragma once

#include <reprise/compressor.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/chat/compress/compressor.hpp"
#include "core/chat/compress/cut_store.hpp"

namespace reprise::compress {

/// An instance of the plugin, and the model that it works for.
struct OpenCompressor {
  PluginHandle<reprise_compressor> plugin;
  reprise_editor* editor = nullptr;
  const Tokenizer* tokenizer = nullptr;
  std::uint32_t context = 0;

  /// Returns the length above which a prompt starts an epoch, if the last one left `settled`
  /// tokens. It is never more than the context.
  std::uint32_t high_water(std::uint32_t settled) const;
};

using Interrupted = std::function<bool()>;

struct ShortenedPrompt {
  ShortenedConversation shortened;
  Prompt prompt;

  std::uint32_t size() const { return static_cast<std::uint32_t>(prompt.tokens.size()); }
};

struct EpochResult {
  ShortenedPrompt rendering;  ///< The whole conversation after the last cuts.
  /// The stored epoch that it went on from, if there was one, and then the new ones.
  std::vector<KeyedCuts> epochs;
  std::size_t first_new = 0;  ///< The index of the first new one in `epochs`.
};

/// Makes the epochs that follow `known`, which may have no cuts. Those are ignored if the whole
/// conversation is below this server's high-water mark. `frame` is the conversation without its
/// messages. The plugin's faults become warnings of the prompt. Throws what `render` throws, or
/// Compressor::Abandoned if it is interrupted.
EpochResult run_epochs(const OpenCompressor& compressor, const Conversation& frame,
                       std::span<const Message> messages, std::span<const TurnBoundary> boundaries,
                       const KeyedCuts& known, const Compressor::Render& render,
                       const Interrupted& interrupted, const Partition& partition);

}  // namespace reprise::compress
