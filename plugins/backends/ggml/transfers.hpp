// Moves what sequences keep over the bus, and about the card.
//
// A page lies in two tensors for each layer. It is gathered on the card, which is quick, and from
// then on its rows may change. A thread of ours then takes it over the bus in one copy, into pinned
// memory, while the model's thread goes on. That thread calls only a buffer's own copy, which in
// CUDA has a stream for each thread, in Vulkan a queue behind a lock, and in Metal is a memcpy. The
// backend's handle, which has no lock, stays with the model's thread.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "tensor_set.hpp"

namespace reprise::ggml {

/// Some bytes of a tensor, on the card or in the host's memory.
struct Range {
  const ggml_tensor* tensor;
  std::size_t offset;
  std::size_t size;
};
using Ranges = std::vector<Range>;

/// Copies each range over the one of the same index and size, and waits once for them all. No step
/// may be running, and no range may overlap one that is written.
void copy_ranges(const Device& device, std::span<const Range> from, std::span<const Range> to);

/// Sets them to zero, with a copy for each.
void clear_ranges(std::span<const Range> ranges);

/// Only the model's thread may call it. Its destructor ends the reads that are under way.
class Transfers {
 public:
  struct Sizes {
    std::size_t pinned = 0;   ///< In the host's memory. No copy is larger.
    std::size_t staging = 0;  ///< On the card, for what has been gathered and not yet copied.
  };
  /// Ranges, and the place where their bytes go, end to end.
  struct Parcel {
    Ranges ranges;
    void* bytes;
  };
  using Done = std::function<void(const char* fault)>;

  /// Returns room for reads of `leaving_tokens` and a state to be under way, or with 0 for one
  /// copy. The bytes are those on the card: of a token in each pool, and of a recurrent state.
  static Sizes sizes_for(std::uint64_t leaving_tokens, std::size_t token_bytes,
                         std::size_t window_token_bytes, std::size_t state_bytes);

  /// The device must outlive it.
  Transfers(const Device& device, Sizes sizes);
  Transfers(const Transfers&) = delete;
  ~Transfers();

  /// Returns once the ranges may change. It waits for the bus only while the staging is full. Any
  /// fault goes to `done`, which another thread calls.
  void begin_read(std::span<const Parcel> parcels, Done done);
  /// These two wait, and throw if they fail.
  void read(Ranges ranges, void* bytes);
  void write(const Ranges& ranges, const void* bytes);

 private:
  /// What one copy moves: ranges on the card, and where each is among the host's bytes.
  struct Piece {
    Ranges ranges;
    std::vector<std::size_t> places;
    std::size_t size = 0;
  };
  /// A piece to copy or, if it has `done`, the end of a read.
  struct Task {
    Piece piece = {};
    std::size_t staged_at = 0;
    std::byte* bytes = nullptr;
    Done done = {};
    std::string fault = {};
  };

  template <class OnHost>
  std::vector<Piece> cut(const Ranges& ranges, OnHost on_host) const;
  Ranges staged(const Piece& piece, std::size_t at) const;
  std::size_t await_room(std::size_t size);
  void post(Task task);
  void serve();
  void bring(const Task& task) const;

  const Device& device_;
  Sizes sizes_;
  TensorSet staging_set_;
  ggml_tensor* staging_ = nullptr;
  Owned<ggml_backend_buffer> pinned_buffer_;
  std::byte* pinned_ = nullptr;  ///< It is the copier's while there are tasks.
  std::size_t next_ = 0;         ///< Where the latest piece ends in the staging, which is a ring.

  std::mutex mutex_;  ///< It guards the next three.
  std::condition_variable changed_;
  std::deque<Task> tasks_;  ///< The first may be under way.
  bool is_closing_ = false;
  std::thread copier_;
};

}  // namespace reprise::ggml
