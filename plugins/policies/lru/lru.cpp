#include <reprise/policy.hpp>

namespace {
using namespace reprise::sdk;

class Lru : public CachePolicy {
  Manifest manifest() const override {
    return {"lru", REPRISE_VERSION, "A cache policy that evicts what has been unused for longest"};
  }
  std::unique_ptr<Rules> open(Host /*host*/) const override { return std::make_unique<Rules>(); }
};

}  // namespace

REPRISE_PLUGIN(Lru)
