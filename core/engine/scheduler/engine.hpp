#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/engine/cache/options.hpp"
#include "core/engine/cache/status.hpp"
#include "core/engine/model/runner.hpp"
#include "core/engine/scheduler/drafter.hpp"
#include "core/engine/scheduler/picture_encoder.hpp"
#include "core/engine/scheduler/request.hpp"
#include "core/engine/scheduler/status.hpp"
#include "core/engine/scheduler/token_text.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {

class Tokenizer;

/// The message is "prompt is too long: N tokens > M maximum", then the way out: clients match it.
class PromptTooLong : public Error {
 public:
  using Error::Error;
};

class QueueFull : public Error {
 public:
  using Error::Error;
};

/// Setting it, from any thread, ends the request within one step. The work done so far is kept.
using CancelFlag = std::shared_ptr<std::atomic<bool>>;

/// Runs requests on a thread of its own, and logs one line for each.
class Engine {
 public:
  struct Options {
    std::uint32_t slots = 1;   ///< Requests that run at once.
    std::uint32_t queue = 64;  ///< Requests that may wait.
    std::vector<Token> end_tokens;
    CacheOptions cache;
    Drafter* drafter = nullptr;         ///< For the runner's sequences.
    PictureEncoder* encoder = nullptr;  ///< Without one, no request may have a picture.
  };

  /// The runner, the tokenizer and what the options point to must outlive the engine.
  Engine(Runner& runner, const Tokenizer& tokenizer, Options options);
  Engine(Runner& runner, TokenText text, Options options);
  /// Cancels what has not finished; every sink still gets its last event. Then gives the store
  /// what it lacks, and waits until that is written.
  ~Engine();

  /// Any thread. Throws, before any event: PromptTooLong, QueueFull, or Error for an empty prompt,
  /// a token id that the model lacks, or a sampling setting outside its range.
  CancelFlag submit(Request request, ReplySink sink);
  /// Any thread. They never wait for a step. The lists of recent events are `owner`'s alone.
  CacheStatus status(std::string_view owner = kDefaultOwner) const;
  EngineStatus activity() const;
  /// Any thread, under any lock. Has an idle engine look at what is wanted of its pool. One call
  /// may be missed, so repeat it while waiting.
  void wake();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise
