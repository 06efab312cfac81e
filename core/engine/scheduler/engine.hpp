#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>
#include "core/engine/cache/options.hpp"
#include "core/engine/cache/report.hpp"
#include "core/engine/model/runner.hpp"
#include "core/engine/scheduler/drafter.hpp"
#include "core/engine/scheduler/picture_encoder.hpp"
#include "core/engine/scheduler/request.hpp"
#include "core/engine/scheduler/token_text.hpp"
#include "core/lib/base/error.hpp"

// What /health and /metrics say about the requests.

namespace reprise {

struct LiveRequest {
  std::uint64_t number = 0;  ///< As on the console.
  const char* phase = "";    ///< "waiting", "restoring", "reading" or "writing".
  std::size_t prompt = 0;
  std::size_t done = 0;  ///< Of the prompt's tokens: those that were reused or have been read.
  std::size_t reply = 0;
  std::string owner;  ///< Only that owner is told of it.
};

struct EngineStatus {
  std::uint32_t running = 0;
  std::uint32_t waiting = 0;           ///< Those that were preempted too.
  std::vector<LiveRequest> live = {};  ///< The running ones, and the first that wait.

  /// Since the start.
  std::uint64_t finished = 0;
  std::uint64_t cancelled = 0;
  std::uint64_t failed = 0;
  std::uint64_t preemptions = 0;  ///< Times that a request left the pool for lack of room.
  std::uint64_t reply_tokens = 0;
  std::uint64_t drafted = 0;
  std::uint64_t accepted = 0;
  double step_seconds = 0;  ///< Spent in the backend.
};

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
