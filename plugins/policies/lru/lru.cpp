#include <reprise/policy.hpp>

#include "../places.hpp"

namespace {
using namespace reprise::sdk;

class LruRules : public reprise::policies::EditBoundRules {
  double rank(const reprise_cache_item& item) const noexcept override { return item.last_used; }
};

class Lru : public CachePolicy {
  Manifest manifest() const override {
    return {"lru", REPRISE_VERSION, "A cache policy that evicts what has been unused for longest"};
  }
  std::unique_ptr<Rules> open(Host /*host*/) const override { return std::make_unique<LruRules>(); }
};

}  // namespace

REPRISE_PLUGIN(Lru)
