#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "core/cache/report.hpp"
#include "core/cache/turn.hpp"
#include "core/model/runner.hpp"

namespace reprise {

/// A running request's hold on a sequence. While it lasts the sequence is never evicted, and other
/// prompts may resume from it. It must not outlive its Cache. One that is destroyed without
/// `keep` gives up the sequence, as is right for state that cannot be trusted.
class Lease {
 public:
  virtual ~Lease() = default;

  virtual Sequence& sequence() = 0;
  /// Tokens in the sequence.
  virtual std::uint32_t length() const = 0;
  /// Makes room for `count` more tokens, evicting what it must; false if leases fill the pool. The
  /// room lapses at the next Cache::resume.
  [[nodiscard]] virtual bool reserve(std::uint32_t count) = 0;
  /// Notes that a step has appended `tokens` to the sequence.
  virtual void advance(std::span<const Token> tokens) = 0;
  /// Leaves the work done to later requests. Nothing else may be called afterwards.
  virtual void keep(Turn turn) = 0;
};

/// Owns every sequence of a Runner, and finds the place from which a prompt costs least.
class Cache {
 public:
  virtual ~Cache() = default;

  /// How many tokens `resume` would reuse now: fewer than the prompt has, since the logits of the
  /// last one are needed.
  virtual std::uint32_t reusable(const Prompt& prompt) const = 0;
  /// A sequence that holds the start of `prompt`. Sets the report's `reused`, `source` and `miss`.
  /// The pool must be able to hold the prompt beside the other leases.
  virtual std::unique_ptr<Lease> resume(const Prompt& prompt, Report& report) = 0;
};

}  // namespace reprise
