#include <map>
#include <mutex>
#include <reprise/tier.hpp>
#include <shared_mutex>
#include <vector>

namespace {
using namespace reprise::sdk;

class RamBlobs : public Blobs {
 public:
  explicit RamBlobs(std::uint64_t capacity) : capacity_(capacity) {}

  TierTraits traits() override {
    return {.capacity = capacity_, .in_memory = true, .place = "this process's memory"};
  }
  void put(const BlobKey& key, Bytes head, Bytes body, double /*now*/) override {
    std::vector<std::byte> blob;
    blob.reserve(head.size() + body.size());
    for (const Bytes part : {head, body}) blob.insert(blob.end(), part.begin(), part.end());
    const std::unique_lock lock(mutex_);
    blobs_[key] = std::move(blob);
  }
  void get(const BlobKey& key, BlobSink sink) override {
    const std::shared_lock lock(mutex_);
    if (const auto found = blobs_.find(key); found != blobs_.end()) sink.copy(found->second);
  }
  bool contains(const BlobKey& key) override {
    const std::shared_lock lock(mutex_);
    return blobs_.contains(key);
  }
  void remove(const BlobKey& key) override {
    const std::unique_lock lock(mutex_);
    blobs_.erase(key);
  }
  void list(BlobVisitor visit) override {
    const std::shared_lock lock(mutex_);
    for (const auto& [key, blob] : blobs_) visit(key, blob.size());
  }

 private:
  const std::uint64_t capacity_;
  std::shared_mutex mutex_;
  std::map<BlobKey, std::vector<std::byte>> blobs_;
};

class Ram : public CacheTier {
  Manifest manifest() const override {
    const Option size{"size", REPRISE_OPTION_SIZE_OR_AUTO, "auto",
                      "The most to hold; \"auto\" is a share of memory.limit"};
    return {"ram", REPRISE_VERSION, "A cache tier in the server's memory", {size}};
  }
  std::unique_ptr<Blobs> open(Host host, const reprise_tier_needs& needs) const override {
    return std::make_unique<RamBlobs>(host.size_option("size").value_or(needs.memory_bytes));
  }
};

}  // namespace

REPRISE_PLUGIN(Ram)
