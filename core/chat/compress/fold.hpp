// One request's way through the epochs of its conversation.
#pragma once

#include <reprise/compressor.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/chat/compress/compressor.hpp"
#include "core/chat/compress/cut_records.hpp"

namespace reprise::compress {

/// An open plugin, and the model that it works for.
struct Session {
  PluginHandle<reprise_compressor> plugin;
  reprise_editor* editor = nullptr;
  const Tokenizer* tokenizer = nullptr;
  std::uint32_t context = 0;

  std::uint32_t high_water(std::uint32_t settled) const;
};

using Interrupted = std::function<bool()>;

struct Rendering {
  Shortened shortened;
  Prompt prompt;

  std::uint32_t size() const { return static_cast<std::uint32_t>(prompt.tokens.size()); }
};

struct Folded {
  Rendering rendering;
  /// The stored epoch that it went on from, if any, and then the new ones.
  std::vector<FiledCuts> epochs;
  std::size_t first_new = 0;
};

/// Goes on from `known`, which may have no cuts. `frame` is the conversation without its messages.
/// The plugin's faults become warnings of the prompt.
Folded fold(const Session& session, const Conversation& frame, std::span<const Message> messages,
            std::span<const Step> steps, const FiledCuts& known, const Compressor::Render& render,
            const Interrupted& interrupted, const Partition& partition);

}  // namespace reprise::compress
