// What the engine needs to enforce a schema, a forced tool call or a budget while it samples.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/base/token.hpp"

namespace reprise {

/// Follows one reply, on the engine's thread. It is never wound back: a drafted token reaches it
/// only once the model has drawn that token too.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// The tokens that may come next, end tokens included: bit `id % 64` of word `id / 64`. Ids
  /// beyond the last word may not. Empty allows every token. Valid until the next call.
  virtual std::span<const std::uint64_t> allowed() = 0;
  /// Where the reply is whole and may only start a further part: the end token that it gets if the
  /// model, left free, draws a token that is not allowed. To choose among the allowed ones there
  /// would make a model that has finished go on.
  virtual std::optional<Token> way_out() const { return {}; }
  /// The reply goes on with `token`, which was allowed.
  virtual void accept(Token token) = 0;
};

}  // namespace reprise
