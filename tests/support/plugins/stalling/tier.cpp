// A shared tier that waits at a gate with each call, and keeps nothing.
#include <reprise/tier.hpp>

#include "gate.hpp"

namespace reprise::stalling {
namespace {

class Blobs : public sdk::Blobs {
 public:
  explicit Blobs(sdk::Host host) : gate_(host) {}

  sdk::TierTraits traits() override {
    return {.capacity = 1 << 30, .durable = true, .shared = true, .place = "nowhere"};
  }
  void put(const sdk::BlobKey& /*key*/, sdk::Bytes /*head*/, sdk::Bytes /*body*/,
           double /*now*/) override {
    gate_.pass();
  }
  void get(const sdk::BlobKey& /*key*/, sdk::BlobSink /*sink*/) override { gate_.pass(); }
  bool contains(const sdk::BlobKey& /*key*/) override {
    gate_.pass();
    return false;
  }
  void remove(const sdk::BlobKey& /*key*/) override { gate_.pass(); }
  void list(sdk::BlobVisitor /*visit*/) override { gate_.pass(); }

 private:
  Gate gate_;
};

class Tier : public sdk::CacheTier {
  sdk::Manifest manifest() const override {
    return {"pausing", "1", "Waits until a test lets it go on", {Gate::option()}};
  }
  std::unique_ptr<sdk::Blobs> open(sdk::Host host,
                                   const reprise_tier_needs& /*needs*/) const override {
    return std::make_unique<Blobs>(host);
  }
};

}  // namespace
}  // namespace reprise::stalling

REPRISE_PLUGIN(reprise::stalling::Tier)
