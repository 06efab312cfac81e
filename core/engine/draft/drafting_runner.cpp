#include "core/engine/draft/drafting_runner.hpp"

#include <algorithm>
#include <utility>

#include "core/engine/draft/drafted_sequence.hpp"

namespace reprise {
namespace {

DraftedSequence& tracked(Sequence* sequence) { return static_cast<DraftedSequence&>(*sequence); }

}  // namespace

DraftingRunner::DraftingRunner(std::unique_ptr<Runner> model, OpenDrafter drafter,
                               const DrafterStateFormat& drafter_state)
    : model_(std::move(model)),
      drafter_(std::move(drafter)),
      capacity_(model_->capacity()),
      tap_(std::size_t{capacity_.step_tokens} * drafter_.tap_width()) {
  capacity_.drafter_state = drafter_state;
}

std::unique_ptr<Sequence> DraftingRunner::create() {
  return std::make_unique<DraftedSequence>(drafter_, model_->create());
}

void DraftingRunner::step(std::span<const Feed> feeds) {
  std::vector<Feed> own(feeds.begin(), feeds.end());
  std::span<float> free = tap_;
  for (Feed& feed : own) {
    feed.sequence = &tracked(feed.sequence).own();
    feed.tap = free.first(feed.tokens.size() * drafter_.tap_width());
    free = free.subspan(feed.tap.size());
  }
  model_->step(own);
  for (std::size_t index = 0; index < feeds.size(); ++index) {
    tracked(feeds[index].sequence).follow(own[index]);
  }
}

void DraftingRunner::propose(std::span<Draft> drafts) {
  std::vector<reprise_proposal> proposals;
  std::vector<reprise_proposal*> asked;
  proposals.reserve(drafts.size());
  for (Draft& draft : drafts) {
    const DraftedSequence& sequence = tracked(draft.sequence);
    draft.tokens.resize(draft.most);
    draft.probabilities.resize(draft.most);
    proposals.push_back({sizeof(reprise_proposal), sequence.track(), draft.history.data(),
                         static_cast<std::uint32_t>(draft.history.size()), draft.most,
                         draft.tokens.data(), draft.probabilities.data()});
    if (!sequence.lost()) asked.push_back(&proposals.back());
  }
  try {
    sdk::checked(drafter_.table().propose, drafter_.handle(), asked.data(), asked.size());
  } catch (const sdk::Failure& failure) {
    for (reprise_proposal& proposal : proposals) proposal.count = 0;
    for (const Draft& draft : drafts) tracked(draft.sequence).fail(failure.what());
  }
  for (std::size_t index = 0; index < drafts.size(); ++index) {
    Draft& draft = drafts[index];
    draft.tokens.resize(std::min(proposals[index].count, draft.most));
    draft.fault = tracked(draft.sequence).take_fault();
  }
}

}  // namespace reprise
