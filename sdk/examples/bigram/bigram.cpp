// A drafter that proposes whatever followed the last token the time before.
#include <reprise/drafter.hpp>

using namespace reprise::sdk;

class Followers : public Drafting {
  void describe(reprise_draft_traits& traits) const override {
    traits.max_depth = 1;
    traits.fixed = 1;
  }

  void propose(std::span<reprise_proposal* const> proposals) override {
    for (reprise_proposal* proposal : proposals) {
      const std::span history(proposal->history, proposal->history_count);
      for (std::size_t next = history.size() - 1; next > 0; --next) {
        // The tokens of a picture are negative.
        if (history[next - 1] != history.back() || history[next] < 0) continue;
        proposal->tokens[0] = history[next];
        proposal->probabilities[0] = 0.5F;
        proposal->count = 1;
        break;
      }
    }
  }
};

class Bigram : public Drafter {
  Manifest manifest() const override { return {"bigram", "1.0", "Drafts one token"}; }
  std::unique_ptr<Drafting> open(Host /*host*/) const override {
    return std::make_unique<Followers>();
  }
};

REPRISE_PLUGIN(Bigram)
