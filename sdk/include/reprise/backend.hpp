// The base classes of a backend. backend.h has each function's contract; here, failures are thrown.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend.h"
#include "graph.hpp"
#include "plugin.hpp"

namespace reprise::sdk {

/// What a call throws for REPRISE_FULL, when a pool has no room.
class PoolFull : public Failure {
 public:
  PoolFull() : Failure("the pool of sequences is full", REPRISE_FULL) {}
};

/// See reprise_export.
struct Export {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
  void* tokens = nullptr;
  void* window = nullptr;
  void* state = nullptr;
  std::function<void(const char* fault)> done = {};
};

class Sequence {
 public:
  virtual ~Sequence() = default;
  virtual std::unique_ptr<Sequence> fork(std::uint32_t length) const = 0;
  virtual void reserve(std::uint32_t count) = 0;
  virtual void truncate(std::uint32_t length) = 0;
  virtual void export_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const = 0;
  virtual void import_tokens(std::uint32_t count, const void* bytes) = 0;
  /// A backend that takes no recurrent op has no bytes to move.
  virtual void export_state(void* /*bytes*/) const {}
  virtual void import_state(const void* /*bytes*/) {}
  /// Needed only with Abilities::drafts.
  virtual void keep(std::uint32_t /*count*/) {
    throw Failure("this backend takes no tentative tokens", REPRISE_UNSUPPORTED);
  }
  /// These four are needed only if the footprint has a window.
  virtual void reserve_window(std::uint32_t /*count*/) { refuse_windows(); }
  virtual void export_window(std::uint32_t /*first*/, std::uint32_t /*count*/,
                             void* /*bytes*/) const {
    refuse_windows();
  }
  virtual void import_window(std::uint32_t /*first*/, std::uint32_t /*count*/,
                             const void* /*bytes*/) {
    refuse_windows();
  }
  virtual void drop_window(std::uint32_t /*first*/) { refuse_windows(); }
  /// Needed only if the footprint has a shortlist.
  virtual void read_logits(std::uint32_t /*output*/, float* /*logits*/) const {
    throw Failure("this backend gives no shortlists", REPRISE_UNSUPPORTED);
  }
  /// Worth overriding if bytes must cross a bus. As it stands, they have arrived when it returns.
  virtual void begin_export(const Export& wanted) const {
    if (wanted.tokens != nullptr) export_tokens(wanted.first, wanted.count, wanted.tokens);
    if (wanted.window != nullptr) export_window(wanted.first, wanted.count, wanted.window);
    if (wanted.state != nullptr) export_state(wanted.state);
    wanted.done(nullptr);
  }

 private:
  [[noreturn]] static void refuse_windows() {
    throw Failure("this backend does not keep windows apart", REPRISE_UNSUPPORTED);
  }
};

struct Feed {
  Sequence* sequence;  ///< Always one that this model made.
  std::span<const std::int32_t> tokens;
  std::uint32_t output_count;
  float* logits;
  std::uint32_t draft_count = 0;
  std::int32_t position_offset = 0;
  const float* inputs = nullptr;
  float* const* taps = nullptr;
  const float* const* embeddings = nullptr;
  const std::int32_t* positions = nullptr;
  const std::uint32_t* lookahead = nullptr;
  std::int32_t* listed_tokens = nullptr;
  float* listed_logits = nullptr;
  float* listed_shares = nullptr;
  double temperature = 1;
};

/// See reprise_traits.
struct Arithmetic {
  reprise_precision float_products = REPRISE_PRECISION_UNSTATED;
  reprise_precision quantized_products = REPRISE_PRECISION_UNSTATED;
  reprise_precision attention = REPRISE_PRECISION_UNSTATED;
  reprise_precision sums = REPRISE_PRECISION_UNSTATED;
  reprise_precision rows = REPRISE_PRECISION_UNSTATED;
  std::uint32_t int8_block = 0;

  /// Returns what whole traits declare, with the meaning of each that is unstated filled in.
  static Arithmetic of(const reprise_traits& it) {
    const auto stated = [](reprise_precision given, reprise_precision otherwise) {
      return given == REPRISE_PRECISION_UNSTATED ? otherwise : given;
    };
    return {stated(it.float_products, REPRISE_PRECISION_INT8),
            stated(it.quantized_products, REPRISE_PRECISION_INT8),
            stated(it.attention, REPRISE_PRECISION_BF16),
            stated(it.sums, REPRISE_PRECISION_F16),
            stated(it.rows, REPRISE_PRECISION_BF16),
            it.int8_block};
  }

  /// Returns the coarser of the two in each place. Neither may have anything unstated.
  Arithmetic with(const Arithmetic& other) const {
    return {std::max(float_products, other.float_products),
            std::max(quantized_products, other.quantized_products),
            std::max(attention, other.attention),
            std::max(sums, other.sums),
            std::max(rows, other.rows),
            std::max(longest_block(), other.longest_block())};
  }

 private:
  std::uint32_t longest_block() const {
    if (std::max({float_products, quantized_products, attention}) < REPRISE_PRECISION_INT8)
      return 1;
    return int8_block == 0 ? UINT32_MAX : int8_block;
  }
};

struct Traits {
  bool exact = false;
  std::string numerics;
  std::string device;
  Arithmetic arithmetic = {};
};

class Model {
 public:
  virtual ~Model() = default;
  virtual const Traits& traits() const = 0;
  virtual std::unique_ptr<Sequence> create() = 0;
  virtual void step(std::span<const Feed> feeds) = 0;
  /// For a pool in the host's memory, which requests may then borrow. Any thread may call it.
  virtual void withhold(std::uint64_t /*tokens*/) {
    throw Failure("this backend does not lend its pool", REPRISE_UNSUPPORTED);
  }
};

struct Limits {
  std::uint32_t context;
  std::uint32_t step_tokens;
  std::uint32_t step_outputs;
  std::uint64_t pool_tokens;
  std::uint32_t state_slots = 0;
  const reprise_kv_quantizer* kv = nullptr;
  std::uint32_t draft_tokens = 0;
  bool pictures = false;
  std::vector<Value> taps = {};
  std::optional<Graph> lender_graph = {};
  const Model* lender = nullptr;  ///< Always one that this backend made.
  const reprise_delegate* delegate = nullptr;
  const reprise_host* delegate_host = nullptr;
  std::uint64_t window_tokens = 0;  ///< A backend that passes over this keeps every token.
  std::uint32_t shortlist = 0;      ///< One that passes over these two gives whole rows.
  std::uint32_t known_tokens = 0;
  std::uint64_t leaving_tokens = 0;
};

/// Which of the limits a backend serves. The others are refused for it.
struct Abilities {
  bool drafts = false;
  bool taps = false;
  bool pictures = false;
  bool delegates = false;
  bool layered_kv = false;  ///< It reads the limits' `kv` through kv_rows.hpp.
};

struct Device {
  std::string name;
  std::uint64_t total_bytes = 0;
  std::uint64_t available_bytes = 0;
  std::uint64_t host_bytes = 0;
  bool unified = false;
};

struct Footprint {
  std::uint64_t weight_bytes = 0;
  std::uint64_t scratch_bytes = 0;
  std::uint64_t token_bytes = 0;
  std::uint32_t token_grain = 1;
  std::uint64_t state_bytes = 0;
  std::uint64_t host_bytes = 0;
  std::uint64_t host_token_bytes = 0;
  std::uint64_t host_state_bytes = 0;
  std::uint32_t window = 0;
  std::uint64_t window_token_bytes = 0;
  std::uint32_t step_tokens = 0;
  std::uint32_t step_grain = 0;
  std::uint32_t shortlist = 0;
};

class Backend : public Plugin {
 public:
  /// Throws for a node that it cannot run; see require_known in ops.hpp.
  virtual void accept(Host host, const Node& node) const = 0;
  virtual Footprint plan(Host host, const Graph& graph, const Limits& limits) const = 0;
  virtual std::unique_ptr<Model> load(Host host, const Graph& graph,
                                      const Limits& limits) const = 0;
  virtual Abilities abilities() const { return {}; }
  /// For a backend whose device has memory of its own.
  virtual Device device(Host /*host*/) const { return {}; }

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_BACKEND_INTERFACE ? &table_ : nullptr;
  }

 private:
  reprise_backend make_table();
  reprise_backend table_ = make_table();
};

}  // namespace reprise::sdk

#include "backend_table.hpp"
