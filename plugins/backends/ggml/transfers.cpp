#include "transfers.hpp"

#include <algorithm>
#include <cstring>
#include <future>
#include <reprise/error.hpp>

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// A larger state crosses in pieces, each of which is still long enough to fill the bus.
constexpr std::size_t kMostStatePiece = std::size_t{64} << 20;
/// Beyond this the card's memory is worth more than a step that never waits.
constexpr std::size_t kMostStaging = std::size_t{256} << 20;

/// A view keeps its tensor's type, and ggml copies only between equal layouts.
ggml_tensor as_bytes(const Range& range) {
  ggml_tensor bytes{};
  bytes.type = GGML_TYPE_I8;
  bytes.buffer = range.tensor->buffer;
  bytes.data = static_cast<std::byte*>(range.tensor->data) + range.offset;
  std::ranges::fill(bytes.ne, 1);
  std::ranges::fill(bytes.nb, range.size);
  bytes.ne[0] = static_cast<std::int64_t>(range.size);
  bytes.nb[0] = 1;
  return bytes;
}

bool is_on_host(const Range& range) { return ggml_backend_buffer_is_host(range.tensor->buffer); }

}  // namespace

void copy_ranges(const Device& device, std::span<const Range> from, std::span<const Range> to) {
  ggml_backend_t queue = device.queue();
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (from[i].size == 0) continue;
    const ggml_tensor source = as_bytes(from[i]);
    ggml_tensor target = as_bytes(to[i]);
    // Metal would commit two command buffers for what is a memcpy.
    if (device.kind().always_unified || is_on_host(from[i]) || is_on_host(to[i])) {
      ggml_backend_tensor_copy(&source, &target);
    } else {
      ggml_backend_tensor_copy_async(queue, queue, &source, &target);
    }
  }
  ggml_backend_synchronize(queue);
}

/// Not ggml's memset, which on Vulkan takes only whole words.
void clear_ranges(std::span<const Range> ranges) {
  for (const Range& range : ranges) {
    ggml_tensor target = as_bytes(range);
    ggml_backend_tensor_set(&target, std::vector<std::byte>(range.size).data(), 0, range.size);
  }
}

Transfers::Sizes Transfers::sizes_for(std::uint64_t leaving_tokens, std::size_t token_bytes,
                                      std::size_t window_token_bytes, std::size_t state_bytes) {
  const std::size_t piece = std::max(kPage * std::max(token_bytes, window_token_bytes),
                                     std::min(state_bytes, kMostStatePiece));
  if (leaving_tokens == 0) return {piece, piece};
  const std::size_t all = leaving_tokens * (token_bytes + window_token_bytes) + state_bytes;
  return {piece, std::max(piece, std::min(all, kMostStaging))};
}

Transfers::Transfers(const Device& device, Sizes sizes)
    : device_(device),
      sizes_(sizes),
      staging_set_(device, kDevice, 1, GGML_BACKEND_BUFFER_USAGE_ANY) {
  if (sizes.pinned > 0) {
    staging_ = staging_set_.declare(GGML_TYPE_I8, static_cast<std::int64_t>(sizes.staging));
    staging_set_.allocate();
    pinned_buffer_.reset(ggml_backend_buft_alloc_buffer(device.port_memory(kHost), sizes.pinned));
    if (!pinned_buffer_) out_of_memory(device, kHost);
    pinned_ = static_cast<std::byte*>(ggml_backend_buffer_get_base(pinned_buffer_.get()));
  }
  copier_ = std::thread(&Transfers::serve, this);
}

Transfers::~Transfers() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  copier_.join();
}

/// Calls on_host(range, place) for each range that need not cross the bus.
template <class OnHost>
std::vector<Transfers::Piece> Transfers::cut(const Ranges& ranges, OnHost on_host) const {
  std::vector<Piece> pieces;
  std::size_t place = 0;
  for (Range rest : ranges) {
    if (is_on_host(rest)) {
      on_host(rest, place);
      place += rest.size;
      continue;
    }
    while (rest.size > 0) {
      if (pieces.empty() || pieces.back().size == sizes_.pinned) pieces.emplace_back();
      Piece& piece = pieces.back();
      const std::size_t size = std::min(rest.size, sizes_.pinned - piece.size);
      piece.ranges.push_back({rest.tensor, rest.offset, size});
      piece.places.push_back(place);
      piece.size += size;
      place += size;
      rest = {rest.tensor, rest.offset + size, rest.size - size};
    }
  }
  return pieces;
}

Ranges Transfers::staged(const Piece& piece, std::size_t at) const {
  Ranges ranges;
  for (const Range& range : piece.ranges) {
    ranges.push_back({staging_, at, range.size});
    at += range.size;
  }
  return ranges;
}

void Transfers::begin_read(std::span<const Parcel> parcels, Done done) {
  Task end{.done = std::move(done)};
  try {
    for (const Parcel& parcel : parcels) {
      auto* const bytes = static_cast<std::byte*>(parcel.bytes);
      const auto read_now = [&](const Range& range, std::size_t place) {
        ggml_backend_tensor_get(range.tensor, bytes + place, range.offset, range.size);
      };
      for (Piece& piece : cut(parcel.ranges, read_now)) {
        const std::size_t at = await_room(piece.size);
        copy_ranges(device_, piece.ranges, staged(piece, at));
        post({std::move(piece), at, bytes});
      }
    }
  } catch (const std::exception& error) {
    // Earlier pieces are still being written, so the caller cannot be told yet.
    end.fault = device_.card().name + " failed to gather it: " + error.what();
  }
  post(std::move(end));
}

void Transfers::read(Ranges ranges, void* bytes) {
  const Parcel parcel{std::move(ranges), bytes};
  const auto ended = std::make_shared<std::promise<std::string>>();
  std::future<std::string> result = ended->get_future();
  begin_read({&parcel, 1}, [ended](const char* fault) { ended->set_value(fault ? fault : ""); });
  if (const std::string fault = result.get(); !fault.empty()) throw sdk::Failure(fault);
}

void Transfers::write(const Ranges& ranges, const void* bytes) {
  const auto* const given = static_cast<const std::byte*>(bytes);
  const auto write_now = [&](const Range& range, std::size_t place) {
    ggml_tensor target = as_bytes(range);
    ggml_backend_tensor_set(&target, given + place, 0, range.size);
  };
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return tasks_.empty(); });
  }
  for (const Piece& piece : cut(ranges, write_now)) {
    std::byte* next = pinned_;
    for (std::size_t i = 0; i < piece.ranges.size(); ++i) {
      next = std::copy_n(given + piece.places[i], piece.ranges[i].size, next);
    }
    ggml_backend_tensor_set(staging_, pinned_, 0, piece.size);
    copy_ranges(device_, staged(piece, 0), piece.ranges);
  }
}

/// Returns a place in the staging that no task reads.
std::size_t Transfers::await_room(std::size_t size) {
  std::unique_lock lock(mutex_);
  const std::size_t at = tasks_.empty() || next_ + size > sizes_.staging ? 0 : next_;
  const auto overlaps = [&](const Task& task) {
    return task.staged_at < at + size && at < task.staged_at + task.piece.size;
  };
  changed_.wait(lock, [&] { return std::ranges::none_of(tasks_, overlaps); });
  next_ = at + size;
  return at;
}

void Transfers::post(Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  changed_.notify_all();
}

/// The copier's thread.
void Transfers::serve() {
  std::string fault;  // Of the read that is under way.
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return is_closing_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    const Task& task = tasks_.front();  // A deque leaves it in place while others are added.
    lock.unlock();
    if (task.done) {
      if (fault.empty()) fault = task.fault;
      task.done(fault.empty() ? nullptr : fault.c_str());
      fault.clear();
    } else {
      try {
        bring(task);
      } catch (const std::exception& error) {
        fault = "the copy from " + device_.card().name + " failed: " + error.what();
      }
    }
    lock.lock();
    tasks_.pop_front();
    changed_.notify_all();
  }
}

void Transfers::bring(const Task& task) const {
  const Piece& piece = task.piece;
  ggml_backend_tensor_get(staging_, pinned_, task.staged_at, piece.size);
  const std::byte* next = pinned_;
  for (std::size_t i = 0; i < piece.ranges.size(); ++i) {
    std::memcpy(task.bytes + piece.places[i], next, piece.ranges[i].size);
    next += piece.ranges[i].size;
  }
}

}  // namespace reprise::ggml
