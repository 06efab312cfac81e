#include <reprise/family.h>

#include "../follower.hpp"

namespace {
using namespace reprise::sdk;
using namespace reprise::drafters;

class MultiTokenHead : public Drafter {
  Manifest manifest() const override {
    return {"mtp", REPRISE_VERSION, "A drafter that runs the served model's own multi-token head",
            DepthOptions::declare("4", "0.3")};
  }

  std::unique_ptr<Drafting> open(Host host) const override {
    return std::make_unique<Follower>(HostModel(host, {.part = REPRISE_PART_MTP, .borrow = true}),
                                      DepthOptions(host), REPRISE_TAP_HIDDEN);
  }
};

}  // namespace

REPRISE_PLUGIN(MultiTokenHead)
