// All that a ggml graph depends on. Which sequences are fed, where their pages and states lie and
// how long each is are inputs of the graph, and no part of its shape.
#pragma once

#include <array>
#include <cstdint>
#include <reprise/graph.hpp>
#include <variant>
#include <vector>

namespace reprise::ggml {

/// The pool of every token's rows, and that of the window group.
enum Pool : std::uint8_t { kTokenPool, kWindowPool };

template <class Value>
using ByPool = std::array<Value, 2>;

/// The rows of a pool that one launch of attention reads. They start at a page, and are whole
/// grains. Among them may be pages of other sequences, which the mask hides.
struct Zone {
  std::uint64_t first = 0;
  std::uint64_t rows = 0;

  bool operator==(const Zone&) const = default;
};

/// One launch of each attention node, for the next `tokens` of the step.
struct AttentionLaunch {
  std::uint32_t tokens = 0;
  ByPool<Zone> zones = {};
  bool joins_texts = false;  ///< Whether mutual attention must keep several feeds apart.

  bool operator==(const AttentionLaunch&) const = default;
};

/// One launch of each recurrent node, over so many runs of tokens, each padded to `rows`.
struct RecurrenceLaunch {
  std::uint32_t runs = 0;
  std::uint32_t rows = 0;
  /// Its runs are tentative tokens that go on from the states which the step's earlier launches
  /// wrote. It writes none.
  bool goes_on = false;

  bool operator==(const RecurrenceLaunch&) const = default;
};

struct StepShape {
  std::uint32_t tokens = 0;   ///< With those that only pad it.
  std::uint32_t outputs = 0;  ///< Likewise.
  bool wants_all = false;     ///< Whether every token has an output.
  std::vector<AttentionLaunch> attention = {};
  std::vector<RecurrenceLaunch> recurrence = {};
  bool runs_in_place = false;  ///< Whether the step's rows are the only recurrence's, as they lie.
  bool journals = false;       ///< Whether some tokens wait for `keep`.
  std::vector<sdk::Value> taps = {};  ///< Those that some feed wants.
  bool embeddings = false;
  bool positions = false;

  bool operator==(const StepShape&) const = default;
};

/// The kept rows of so many journals enter their states.
struct ReplayShape {
  std::uint32_t runs;

  bool operator==(const ReplayShape&) const = default;
};

/// So many pages of a pool are read, and then written in other places.
struct MoveShape {
  Pool pool;
  std::uint32_t pages;

  bool operator==(const MoveShape&) const = default;
};

using Shape = std::variant<StepShape, ReplayShape, MoveShape>;

}  // namespace reprise::ggml
