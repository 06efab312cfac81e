// Where a simulated model keeps resume points, after core/engine/cache/resume_points.hpp.
//
// A trace shows only whole pages, so every point is at the end of one, and positions here count
// pages. It shows no messages either: one is taken to start wherever a prompt or a reply has ended.
#pragma once

#include <cstdint>
#include <deque>
#include <reprise/policy.hpp>
#include <set>
#include <unordered_map>
#include <vector>

#include "core/cli/simulate/trace.hpp"

namespace reprise::simulate {

class ResumePlan {
 public:
  struct Points {
    std::set<std::uint32_t> optional;  ///< The policy wants these, beside the turn's newest two.
    std::vector<PageId> superseded;    ///< No branch wants the points after these pages any more.
  };

  /// The policy must outlive it. Without a recurrent state, only a preamble has an optional point.
  ResumePlan(const sdk::Rules& policy, bool is_hybrid) : policy_(policy), is_hybrid_(is_hybrid) {}

  /// Plans a turn that resumes at `resumed`, of whose pages the tiers had `known`. The request must
  /// outlive the plan.
  Points begin(const TracedRequest& request, std::uint32_t resumed, std::uint32_t known);

 private:
  /// The last turn of one branch of a conversation.
  struct Branch {
    const TracedRequest* turn = nullptr;
    std::set<std::uint32_t> message_starts;
    std::uint32_t question = 0;
    std::uint32_t fork = 0;  ///< Where it left pages that were known.
    std::set<std::uint32_t> points;
  };

  std::set<std::uint32_t> choose(const Branch& branch) const;

  const sdk::Rules& policy_;
  const bool is_hybrid_;
  std::unordered_map<std::uint64_t, std::deque<Branch>> conversations_;  ///< The newest first.
  std::unordered_map<PageId, std::uint32_t> wanted_;  ///< By so many branches, after each page.
};

}  // namespace reprise::simulate
