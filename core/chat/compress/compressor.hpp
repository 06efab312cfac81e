// The host's side of history compression. A plugin gives a high-water mark, and decides what to cut
// when a prompt passes it. The host calls it at those times (epochs.hpp), checks and applies its
// cuts (cuts.hpp), and stores them (cut_store.hpp).
//
// To the PromptBuilder a cut is an edit. So at an epoch the replies after it lose their sampled
// tokens, and later turns append to the new branch.
#pragma once

#include <reprise/compressor.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/chat/conversation.hpp"
#include "core/chat/transcript/prompt_builder.hpp"
#include "core/engine/plugin/handle.hpp"

namespace reprise {

class Store;
class Tokenizer;

/// What a request adds to the stored cuts, if it is answered. Only a Compressor looks inside.
struct PendingCuts;

struct CompressedPrompt {
  Prompt prompt;              ///< It has the compressor's warnings too.
  Conversation conversation;  ///< The shortened conversation that was rendered.
  std::uint32_t removed = 0;  ///< The tokens that all epochs have removed.
  /// If an epoch has just rewritten earlier text, this explains the cache miss. Else it is empty.
  std::string epoch;
  std::shared_ptr<const PendingCuts> pending;
};

/// Once started, any number of threads may use it at once. Its calls may wait for the store.
class Compressor {
 public:
  using Render = std::function<Prompt(const Conversation&)>;

  /// It is thrown when the client has left, or the server is stopping.
  struct Abandoned : std::exception {
    const char* what() const noexcept override { return "compression was interrupted"; }
  };

  static constexpr std::size_t kDefaultMemory = std::size_t{16} << 20;

  struct Options {
    const Tokenizer* tokenizer = nullptr;
    std::uint32_t context = 0;
    Store* store = nullptr;  ///< Null keeps the cuts in memory alone.
    std::string model;       ///< A name for people who list the store.
    /// The most bytes of cuts, and of conversations that wait for idle time.
    std::size_t memory = kDefaultMemory;
    /// Returns whether no request is being served, on any thread. If it is empty, the plugin never
    /// works ahead.
    std::function<bool()> idle;
    /// Cuts that have not been used for so long are dropped from memory. Empty means never.
    std::optional<std::chrono::milliseconds> max_age;
  };

  /// The memory that the plugin wants set aside: for itself, and for a model on a device.
  struct Needs {
    std::uint64_t heap_bytes = 0;
    std::uint64_t model_bytes = 0;
    std::string device;
  };

  /// Opens the plugin. Do so before memory is planned, since it may ask for a model. Throws Error.
  explicit Compressor(const PluginHandle<reprise_compressor>& plugin);
  ~Compressor();

  /// Asks the plugin. `crowded` says that the device of its last answer has no room. Throws Error.
  Needs needs(bool crowded);

  /// What the options point to must outlive it. Throws Error if the plugin's marks do not suit the
  /// context.
  void start(Options options);

  /// Renders the conversation after the stored cuts of `partition` and any new epochs, and
  /// remembers nothing. Its results must have been through order_results, since cuts go by a
  /// message's index. The prompt may still be too long. Throws what `render` throws, or Abandoned
  /// if `cancelled` is set or `stop` is called while it makes epochs.
  CompressedPrompt compress(Conversation conversation, const Render& render,
                            const std::atomic<bool>* cancelled = nullptr,
                            const Partition& partition = {}) const;

  /// Makes a request's cuts authoritative, and lets the plugin work ahead on its conversation.
  void remember(const std::shared_ptr<const PendingCuts>& pending);

  /// Interrupts all epochs and idle work, for good. After it, Options::idle is never called.
  void stop();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise
