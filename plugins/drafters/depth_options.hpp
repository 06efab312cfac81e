// The options that the built-in drafters share.
#pragma once

#include <cstdint>
#include <reprise/drafter.hpp>
#include <string>
#include <vector>

namespace reprise::drafters {

struct DepthOptions {
  static std::vector<sdk::Option> declare(const char* max_depth, const char* min_probability) {
    return {{"max_depth",
             REPRISE_OPTION_INTEGER,
             max_depth,
             "The most tokens to propose for one step",
             {},
             1,
             REPRISE_DEEPEST_DRAFT},
            {"min_probability",
             REPRISE_OPTION_NUMBER,
             min_probability,
             "A draft ends before a token that the drafter thinks less likely than this",
             {},
             0,
             1},
            {"adaptive", REPRISE_OPTION_BOOLEAN, "true",
             "Draft only as deep as pays; false checks every proposal in full"}};
  }

  explicit DepthOptions(sdk::Host host)
      : max_depth(host.integer_option("max_depth")),
        min_probability(std::stof(host.option("min_probability"))),
        adaptive(host.option("adaptive") == "true") {}

  void describe(reprise_draft_traits& traits) const {
    traits.max_depth = max_depth;
    traits.fixed = adaptive ? 0 : 1;
  }

  /// Adds a token to a proposal, if it may. False once the proposal is over.
  bool extend(reprise_proposal& proposal, std::int32_t token, float probability) const {
    if (!(probability >= min_probability)) return false;
    proposal.tokens[proposal.count] = token;
    proposal.probabilities[proposal.count] = probability;
    return ++proposal.count < proposal.most;
  }

  std::uint32_t max_depth;
  float min_probability;
  bool adaptive;
};

}  // namespace reprise::drafters
