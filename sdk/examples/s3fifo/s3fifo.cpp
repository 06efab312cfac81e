// S3-FIFO (Yang et al., SOSP 2023). It knows nothing of which page depends on which.
#include <algorithm>
#include <reprise/item_queue.hpp>
#include <reprise/policy.hpp>
#include <unordered_map>

using namespace reprise::sdk;

class Queues : public Evictor {
  void inserted(const reprise_cache_item& item) override {
    (ghosts_.erase(item.key) ? main_ : small_).push(item.key, item.bytes);
    hits_[item.key] = 0;
  }
  void hit(const reprise_cache_item& item) override {
    hits_[item.key] = std::min(hits_[item.key] + 1, 3);
  }
  void evicted(const reprise_cache_item& item) override {
    if (small_.contains(item.key)) ghosts_.push(item.key, item.bytes);
    removed(item);
  }
  void removed(const reprise_cache_item& item) override {
    if (!small_.erase(item.key)) main_.erase(item.key);
    hits_.erase(item.key);
  }

  std::uint64_t victim(const reprise_shortage& shortage) override {
    const std::uint64_t tenth = shortage.capacity / 10;
    while (ghosts_.bytes() > shortage.capacity - tenth) ghosts_.erase(ghosts_.front());
    if (small_.bytes() >= tenth || main_.empty()) {
      for (; !small_.empty(); small_.move_front_to(main_)) {
        if (hits_[small_.front()] <= 1) return small_.front();
        hits_[small_.front()] = 0;
      }
    }
    for (; hits_[main_.front()] > 0; main_.move_front_to(main_)) --hits_[main_.front()];
    return main_.front();
  }

  ItemQueue small_, main_, ghosts_;
  std::unordered_map<std::uint64_t, int> hits_;
};

class S3Fifo : public EvictorPolicy<Queues> {
  Manifest manifest() const override { return {"s3fifo", "1.0", "Evicts by three FIFO queues"}; }
};

REPRISE_PLUGIN(S3Fifo)
