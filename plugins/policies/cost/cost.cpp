#include <algorithm>
#include <cmath>
#include <reprise/policy.hpp>

namespace {
using namespace reprise::sdk;

/// Roughly the depth at which attention costs as much as the rest of a token.
constexpr double kAttentionDepth = 8192;

class CostRules : public Rules {
 public:
  explicit CostRules(double half_life) : half_life_(half_life) {}

  /// The logarithm of a worth that halves with each half-life unused. All items age alike, so the
  /// present time drops out of every comparison.
  double rank(const reprise_cache_item& item) const noexcept override {
    const double work = std::max(item.tokens, 1U) * (1 + item.end / kAttentionDepth);
    const double bytes = std::max(static_cast<double>(item.bytes), 1.0);
    // A page's uses only count the turns since it was written, and its children keep it anyway.
    const bool is_stored_page = item.kind == REPRISE_ITEM_PAGE && item.key != 0;
    const double uses = is_stored_page ? 0 : item.uses;
    return std::log2(work * (1 + uses) / bytes) + Rules::rank(item) / half_life_;
  }

 private:
  double half_life_;
};

class Cost : public CachePolicy {
  Manifest manifest() const override {
    const Option half_life{.name = "half_life",
                           .type = REPRISE_OPTION_INTEGER,
                           .default_value = "600",
                           .help = "Seconds unused in which a blob's worth halves",
                           .minimum = 1,
                           .maximum = 365 * 86400};
    return {"cost",
            REPRISE_VERSION,
            "A cache policy that keeps what saves the most reading for its size",
            {half_life}};
  }
  std::unique_ptr<Rules> open(Host host) const override {
    return std::make_unique<CostRules>(host.integer_option("half_life"));
  }
};

}  // namespace

REPRISE_PLUGIN(Cost)
