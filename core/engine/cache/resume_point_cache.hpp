#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "core/engine/cache/blobs.hpp"

namespace reprise::cache {

/// A hybrid model's resume points in host memory. Each is the very blob that the store would get,
/// so it outlives its sequence and is written without a copy.
class ResumePointCache {
 public:
  struct Point {
    ExportedBlob blob;
    std::shared_ptr<WriteStatus> write_status;  ///< Of the last turn that wanted it.
    std::uint32_t uses = 0;
    double last_used = 0;
  };

  explicit ResumePointCache(Context& context) : context_(context) {}

  /// It may go over the budget; whoever can write the victims out must then do so.
  void add(ExportedBlob blob, std::shared_ptr<WriteStatus> write_status);
  /// Hands a point, if it is here, to the turn that has just wanted it.
  void adopt(const Key& key, std::shared_ptr<WriteStatus> write_status, bool newest);
  void drop(const Key& key);
  /// Drops those that were last used before `time`. Returns the earliest use of the rest, or
  /// kNever.
  double expire(double time);

  const Point* find(const Key& key) const;
  /// The points on `chain` up to `limit`, by position.
  std::map<std::uint32_t, Payload> along(const PageChain& chain, std::uint32_t limit) const;
  /// The one that should go first, of which there must be one. A turn's newest two go after its
  /// others.
  const Point& victim() const;

  bool has_room(std::size_t bytes) const {
    return bytes_ + bytes <= context_.options.resident_state_bytes;
  }
  std::size_t size() const { return points_.size(); }
  std::uint64_t bytes() const { return bytes_; }

 private:
  Context& context_;
  std::map<Key, Point> points_;
  std::uint64_t bytes_ = 0;
};

}  // namespace reprise::cache
