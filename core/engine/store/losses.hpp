// What a tier remembers of the blobs that it has lost, so that a miss can be explained.
#pragma once

#include <memory>
#include <utility>

#include "core/engine/store/store.hpp"
#include "core/lib/base/key_map.hpp"

namespace reprise::store {

/// Why blobs went: at least the latest kRemembered, and at most twice that.
class Losses {
 public:
  static constexpr std::size_t kRemembered = 16'384;

  void note(const Key& key, const Loss& loss) {
    // Losses come in runs with one cause, which share its text.
    if (!last_ || last_->kind != loss.kind || last_->detail != loss.detail) {
      last_ = std::make_shared<const Loss>(loss);
    }
    if (recent_.size() >= kRemembered) earlier_ = std::exchange(recent_, {});
    recent_[key] = last_;
  }

  void forget(const Key& key) {
    recent_.erase(key);
    earlier_.erase(key);
  }

  Loss find(const Key& key) const {
    for (const auto* generation : {&recent_, &earlier_}) {
      if (const auto found = generation->find(key); found != generation->end()) {
        return *found->second;
      }
    }
    return {};
  }

 private:
  KeyMap<std::shared_ptr<const Loss>> recent_;
  KeyMap<std::shared_ptr<const Loss>> earlier_;
  std::shared_ptr<const Loss> last_;
};

}  // namespace reprise::store
