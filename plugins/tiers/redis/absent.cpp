// A build without hiredis, so that `reprise plugins` and a start can say what is missing.
#include <reprise/tier.hpp>

#include "manifest.hpp"

namespace reprise::redis {

class Absent : public sdk::CacheTier {
  [[noreturn]] static void refuse() {
    throw sdk::Failure("it was built without hiredis; install libhiredis-dev, and build again");
  }
  sdk::Manifest manifest() const override { return redis::manifest(); }
  sdk::Verdict probe(sdk::Host /*host*/) const override { refuse(); }
  std::unique_ptr<sdk::Blobs> open(sdk::Host /*host*/,
                                   const reprise_tier_needs& /*needs*/) const override {
    refuse();
  }
};

}  // namespace reprise::redis

REPRISE_PLUGIN(reprise::redis::Absent)
