// The chosen card, and ggml's CPU backend beside it.
#pragma once

#include <array>

#include "library.hpp"

namespace reprise::ggml {

/// Where a tensor lies, or an op runs.
enum Place : std::uint8_t { kDevice, kHost };

template <class Value>
using ByPlace = std::array<Value, 2>;

/// Each has a queue of its own, so two models may run from two threads.
class Device {
 public:
  Device(const Kind& kind, const Options& options);

  const Kind& kind() const { return *kind_; }
  const Options& options() const { return options_; }
  const Card& card() const { return card_; }
  std::uint64_t available_bytes() const { return usable_bytes(card_, options_); }
  /// Such as "plugin.cuda.memory".
  std::string key(const char* option) const;

  ggml_backend_t backend(Place place) const { return backends_[place].get(); }
  /// What work on the card is given to. It is another once `compute` has failed.
  ggml_backend_t queue() const { return replacement_ ? replacement_.get() : backend(kDevice); }
  ggml_backend_buffer_type_t memory(Place place) const;
  /// For what crosses the bus. The host's is pinned, if the card has any use for that.
  ggml_backend_buffer_type_t port_memory(Place place) const;
  /// Asks the driver anew.
  std::uint64_t free_bytes_now() const;
  /// For what runs on the CPU.
  std::size_t host_threads() const;
  /// Whether ggml's CPU backend has those threads too, or as at first only the caller. Its threads
  /// spin for a while after each graph, against those of HostNodes.
  void share_out_host_graphs(bool shares) const;
  /// Whether the card has a kernel for it.
  bool runs(const ggml_tensor* op) const;
  /// Runs a graph to its end, or throws: REPRISE_FULL if ggml found no memory for its temporaries.
  void compute(Place place, ggml_cgraph* graph) const;

 private:
  enum Outcome : std::uint8_t { kDone, kFailed, kNoMemory };

  Outcome attempt(ggml_backend_t worker, ggml_cgraph* graph) const;

  const Kind* kind_;
  Options options_;
  mutable Owned<ggml_backend> replacement_;  ///< If there is one, it runs the card's graphs.
  Card card_;
  ByPlace<ggml_backend_dev_t> devices_{};
  ByPlace<Owned<ggml_backend>> backends_;
  ggml_backend_set_n_threads_t set_threads_ = nullptr;
  decltype(Library::clear_error) clear_error_ = nullptr;
};

}  // namespace reprise::ggml
