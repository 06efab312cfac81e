// A cache tier in a map. The host does the rest: threads, checksums and eviction.
#include <map>
#include <mutex>
#include <reprise/tier.hpp>

using namespace reprise::sdk;

class Pages : public Blobs {
 public:
  explicit Pages(std::uint64_t capacity) : capacity_(capacity) {}

  TierTraits traits() override {
    return {.capacity = capacity_, .in_memory = true, .place = "a map"};
  }
  void put(const BlobKey& key, Bytes head, Bytes body, double /*now*/) override {
    const std::lock_guard lock(mutex_);
    blobs_[key].assign(head.begin(), head.end());
    blobs_[key].insert(blobs_[key].end(), body.begin(), body.end());
  }
  void get(const BlobKey& key, BlobSink sink) override {
    const std::lock_guard lock(mutex_);
    if (blobs_.contains(key)) sink.copy(blobs_[key]);
  }
  bool contains(const BlobKey& key) override {
    const std::lock_guard lock(mutex_);
    return blobs_.contains(key);
  }
  void remove(const BlobKey& key) override {
    const std::lock_guard lock(mutex_);
    blobs_.erase(key);
  }
  void list(BlobVisitor visit) override {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, blob] : blobs_) visit(key, blob.size());
  }

 private:
  const std::uint64_t capacity_;
  std::mutex mutex_;
  std::map<BlobKey, std::vector<std::byte>> blobs_;
};

class Notebook : public CacheTier {
  Manifest manifest() const override {
    return {"notebook",
            "1.0",
            "Blobs in a map",
            {{"size", REPRISE_OPTION_SIZE, "256M", "The most to hold"}}};
  }
  std::unique_ptr<Blobs> open(Host host, const reprise_tier_needs& /*needs*/) const override {
    return std::make_unique<Pages>(host.integer_option("size"));
  }
};

REPRISE_PLUGIN(Notebook)
