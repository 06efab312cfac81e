// Continues the longest earlier run of tokens that ends as the conversation does now.
//
// It keeps no index. One pass over the tokens costs far less than attention over them does, and
// there is then nothing to build or to store for a restored conversation.
#include <cmath>

#include "../depth_options.hpp"
#include "match.hpp"

namespace {
using namespace reprise::sdk;
using namespace reprise::drafters;

/// A rough guess that rises from 0.14 for one token; the host measures how good it is.
float chance_after(std::size_t length) {
  const float evidence = std::pow(static_cast<float>(length), 1.5F);
  return evidence / (evidence + 6);
}

class SuffixDrafting : public Drafting {
 public:
  explicit SuffixDrafting(Host host) : options_(host) {}

  void describe(reprise_draft_traits& traits) const override { options_.describe(traits); }

  void propose(std::span<reprise_proposal* const> proposals) override {
    for (reprise_proposal* proposal : proposals) {
      const std::span history(proposal->history, proposal->history_count);
      auto [length, next] = longest_match(history);
      // A match near the end runs on into its own continuation.
      const auto token = [&](std::size_t at) {
        return at < history.size() ? history[at] : proposal->tokens[at - history.size()];
      };
      while (length > 0 && options_.extend(*proposal, token(next++), chance_after(length)))
        ++length;
    }
  }

 private:
  DepthOptions options_;
};

class Suffix : public Drafter {
  Manifest manifest() const override {
    return {"suffix", REPRISE_VERSION,
            "A drafter that continues the longest match in the conversation",
            DepthOptions::declare("31", "0.2")};
  }
  std::unique_ptr<Drafting> open(Host host) const override {
    return std::make_unique<SuffixDrafting>(host);
  }
};

}  // namespace

REPRISE_PLUGIN(Suffix)
