#pragma once

#include <array>
#include <reprise/models.hpp>
#include <vector>

#include "depth_options.hpp"
#include "follower_track.hpp"

namespace reprise::drafters {

/// Drafts with a model that reads along with the served one, taking its likeliest token each time.
class Follower : public sdk::Drafting {
 public:
  /// Unless `tap` is null, the model takes the rows of the served model's node of that name, and
  /// has such a node itself, which stands in for it after the first drafted token.
  Follower(sdk::HostModel model, DepthOptions options, const char* tap);

  void describe(reprise_draft_traits& traits) const override;
  void plan(const reprise_limits& served, reprise_draft_needs& needs) override;
  sdk::DraftIdentity load(const reprise_limits& served) override;
  std::unique_ptr<sdk::Track> create() override { return std::make_unique<FollowerTrack>(model_); }
  void propose(std::span<reprise_proposal* const> proposals) override;

 private:
  /// One proposal under way.
  struct Lane {
    reprise_proposal* proposal = nullptr;
    reprise_feed feed = sdk::sized<reprise_feed>();
    std::vector<float> logits;
    /// In place of those, if the backend gives shortlists: one of a single token.
    std::int32_t best = 0;
    float best_logit = 0;
    std::array<float, 2> shares{};
    std::vector<float> rows;  ///< Of the tap.
    float* tap = nullptr;
    std::vector<float> input;
    bool over = false;
  };

  std::uint32_t known_tokens() const;
  reprise_limits limits_for(const reprise_limits& served) const;
  bool step(std::span<Lane> lanes);

  sdk::HostModel host_model_;
  DepthOptions options_;
  const char* tap_;
  std::vector<std::uint32_t> taps_;
  std::uint32_t logit_count_ = 0;
  DraftModel model_;
  std::vector<Lane> lanes_;
};

}  // namespace reprise::drafters
