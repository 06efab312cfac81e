#include "core/engine/cache/resume_point_cache.hpp"

#include <tuple>
#include <utility>

namespace reprise::cache {

void ResumePointCache::add(ExportedBlob blob, std::shared_ptr<WriteStatus> write_status) {
  const Key key = blob.info.key;
  drop(key);
  bytes_ += blob.payload.size;
  points_[key] = {std::move(blob), std::move(write_status), 0, context_.stamp()};
}

void ResumePointCache::adopt(const Key& key, std::shared_ptr<WriteStatus> write_status,
                             bool newest) {
  const auto found = points_.find(key);
  if (found == points_.end()) return;
  Point& point = found->second;
  point.write_status = std::move(write_status);
  point.blob.info.newest = newest;
  point.last_used = context_.stamp();
  ++point.uses;
}

void ResumePointCache::drop(const Key& key) {
  const auto found = points_.find(key);
  if (found == points_.end()) return;
  bytes_ -= found->second.blob.payload.size;
  points_.erase(found);
}

double ResumePointCache::expire(double time) {
  double earliest = kNever;
  for (auto next = points_.begin(); next != points_.end();) {
    const auto& [key, point] = *next++;
    if (point.last_used < time) {
      drop(Key(key));
    } else {
      earliest = std::min(earliest, point.last_used);
    }
  }
  return earliest;
}

const ResumePointCache::Point* ResumePointCache::find(const Key& key) const {
  const auto found = points_.find(key);
  return found == points_.end() ? nullptr : &found->second;
}

std::map<std::uint32_t, Payload> ResumePointCache::along(const PageChain& chain,
                                                         std::uint32_t limit) const {
  std::map<std::uint32_t, Payload> found;
  for (const auto& [key, point] : points_) {
    const BlobInfo& info = point.blob.info;
    if (info.end <= limit && info.parent == page_before(chain, info.end) &&
        key == chain.point(info.end)) {
      found.emplace(info.end, point.blob.payload);
    }
  }
  return found;
}

const ResumePointCache::Point& ResumePointCache::victim() const {
  const auto rank = [this](const auto& item) {
    const Point& point = item.second;
    const BlobInfo& info = point.blob.info;
    return context_.rank(
        {info.kind, point.blob.payload.size, info.tokens, info.end, point.uses, point.last_used});
  };
  const Point& lowest = std::ranges::min_element(points_, {}, rank)->second;
  if (!lowest.blob.info.newest) return lowest;
  const auto order_within_turn = [&](const auto& item) {
    const BlobInfo& info = item.second.blob.info;
    return std::tuple(item.second.write_status != lowest.write_status, info.newest,
                      info.newest ? info.end : rank(item));
  };
  return std::ranges::min_element(points_, {}, order_within_turn)->second;
}

}  // namespace reprise::cache
