#include "core/engine/draft/drafting_runner.hpp"

#include <algorithm>
#include <memory>
#include <reprise/error.hpp>
#include <string>
#include <utility>
#include <vector>

namespace reprise {
namespace {

/// A model's sequence with the drafter's track of it.
class DraftedSequence : public Sequence, private DrafterState {
 public:
  /// Makes an empty one. The drafter must outlive it.
  DraftedSequence(const OpenDrafter& drafter, std::unique_ptr<Sequence> model);

  std::unique_ptr<Sequence> fork(std::uint32_t length) const override;
  bool reserve(std::uint32_t count) override { return model_->reserve(count); }
  void truncate(std::uint32_t length) override;
  void accept_drafts(std::uint32_t count) override;
  void export_tokens(std::uint32_t first, std::uint32_t count,
                     std::span<std::byte> bytes) const override {
    model_->export_tokens(first, count, bytes);
  }
  void import_tokens(std::uint32_t count, std::span<const std::byte> bytes) override {
    model_->import_tokens(count, bytes);
  }
  void export_state(std::span<std::byte> bytes) const override { model_->export_state(bytes); }
  void import_state(std::span<const std::byte> bytes) override { model_->import_state(bytes); }
  bool reserve_window(std::uint32_t count) override { return model_->reserve_window(count); }
  void export_window(std::uint32_t first, std::uint32_t count,
                     std::span<std::byte> bytes) const override {
    model_->export_window(first, count, bytes);
  }
  bool import_window(std::uint32_t first, std::uint32_t count,
                     std::span<const std::byte> bytes) override {
    return model_->import_window(first, count, bytes);
  }
  void drop_window(std::uint32_t first) override { model_->drop_window(first); }
  void begin_export(const Export& wanted) const override { model_->begin_export(wanted); }
  void read_logits(std::uint32_t row, std::span<float> logits) const override {
    model_->read_logits(row, logits);
  }
  DrafterState* drafter_state() override { return this; }

  Sequence& model() { return *model_; }
  reprise_track* track() const { return track_.get(); }
  /// Returns whether the drafter keeps tracks, but could not start one for this sequence.
  bool lost() const { return lost_; }
  /// Tells the drafter of a feed that the model has taken, and of its drafts once accepted.
  void append_feed(const Feed& feed);

  /// Replaces the track by one with a gap, and remembers why.
  void fail(const std::string& fault) const;
  std::string take_fault() { return std::exchange(fault_, {}); }

 private:
  bool export_range(std::uint32_t first, std::uint32_t count, std::span<std::byte> tokens,
                    std::span<std::byte> state) override;
  void import_drafter_tokens(std::uint32_t count, std::span<const std::byte> bytes) override;
  void import_drafter_recurrent(std::span<const std::byte> bytes) override;

  void append(std::span<const Token> tokens, std::span<const float> rows);
  void start_track() const;
  template <class Function, class... Arguments>
  bool call(Function function, Arguments... arguments) const;

  const OpenDrafter& drafter_;
  std::unique_ptr<Sequence> model_;
  std::uint32_t length_ = 0;  ///< This does not count drafts.
  std::vector<Token> drafts_;
  std::vector<float> draft_rows_;

  // A fork may find the track broken.
  mutable std::unique_ptr<reprise_track, void (*)(reprise_track*)> track_;
  mutable bool lost_ = false;
  mutable std::string fault_;
};

template <class Value>
Value* data_or_null(std::span<Value> values) {
  return values.empty() ? nullptr : values.data();
}

DraftedSequence::DraftedSequence(const OpenDrafter& drafter, std::unique_ptr<Sequence> model)
    : drafter_(drafter), model_(std::move(model)), track_(nullptr, drafter.table().release) {
  start_track();
}

/// Calls a function of the track, if there is one. `length_` must be what the call leaves.
template <class Function, class... Arguments>
bool DraftedSequence::call(Function function, Arguments... arguments) const {
  if (!track_) return false;
  try {
    sdk::checked(function, track(), arguments...);
    return true;
  } catch (const sdk::Failure& failure) {
    fail(failure.what());
    return false;
  }
}

void DraftedSequence::start_track() const {
  const reprise_drafter& table = drafter_.table();
  if (table.create == nullptr) return;
  try {
    reprise_track* created = nullptr;
    sdk::checked(table.create, drafter_.handle(), &created);
    track_.reset(created);
    lost_ = false;
    if (created == nullptr || length_ == 0) return;
    sdk::checked(table.import_tokens, created, length_, nullptr);
    sdk::checked(table.import_state, created, nullptr);
  } catch (const sdk::Failure& failure) {
    track_.reset();
    lost_ = true;
    fault_ = failure.what();
  }
}

void DraftedSequence::fail(const std::string& fault) const {
  fault_ = fault;
  track_.reset();
  start_track();
}

std::unique_ptr<Sequence> DraftedSequence::fork(std::uint32_t length) const {
  std::unique_ptr<Sequence> model = model_->fork(length);
  if (!model) return nullptr;
  auto copy = std::make_unique<DraftedSequence>(drafter_, std::move(model));
  copy->length_ = length;
  if (reprise_track* forked = nullptr; call(drafter_.table().fork, length, &forked)) {
    copy->track_.reset(forked);
    copy->lost_ = false;
  } else if (copy->track_) {
    copy->fail(fault_);
  }
  return copy;
}

void DraftedSequence::truncate(std::uint32_t length) {
  model_->truncate(length);
  length_ = length;
  call(drafter_.table().truncate, length);
}

void DraftedSequence::append_feed(const Feed& feed) {
  const std::size_t certain = feed.tokens.size() - feed.draft_count;
  const std::span<const float> rows = feed.tap.subspan(certain * drafter_.tap_width());
  drafts_.assign(feed.tokens.begin() + certain, feed.tokens.end());
  draft_rows_.assign(rows.begin(), rows.end());
  append(feed.tokens.first(certain), feed.tap);
}

void DraftedSequence::accept_drafts(std::uint32_t count) {
  model_->accept_drafts(count);
  append(std::span(drafts_).first(count), draft_rows_);
  draft_rows_ = std::vector<float>();
}

void DraftedSequence::append(std::span<const Token> tokens, std::span<const float> rows) {
  if (tokens.empty()) return;
  length_ += tokens.size();
  call(drafter_.table().append, tokens.data(), data_or_null(rows),
       static_cast<std::uint32_t>(tokens.size()));
}

bool DraftedSequence::export_range(std::uint32_t first, std::uint32_t count,
                                   std::span<std::byte> tokens, std::span<std::byte> state) {
  std::int32_t written = 0;
  return call(drafter_.table().export_range, first, count, tokens.data(), data_or_null(state),
              &written) &&
         written != 0;
}

void DraftedSequence::import_drafter_tokens(std::uint32_t count, std::span<const std::byte> bytes) {
  length_ += count;
  call(drafter_.table().import_tokens, count, data_or_null(bytes));
}

void DraftedSequence::import_drafter_recurrent(std::span<const std::byte> bytes) {
  call(drafter_.table().import_state, data_or_null(bytes));
}

DraftedSequence& drafted(Sequence* sequence) { return static_cast<DraftedSequence&>(*sequence); }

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
  std::vector<Feed> model_feeds(feeds.begin(), feeds.end());
  std::span<float> free = tap_;
  for (Feed& feed : model_feeds) {
    feed.sequence = &drafted(feed.sequence).model();
    feed.tap = free.first(feed.tokens.size() * drafter_.tap_width());
    free = free.subspan(feed.tap.size());
  }
  model_->step(model_feeds);
  for (std::size_t index = 0; index < feeds.size(); ++index) {
    drafted(feeds[index].sequence).append_feed(model_feeds[index]);
  }
}

void DraftingRunner::propose(std::span<Draft> drafts) {
  std::vector<reprise_proposal> proposals;
  std::vector<reprise_proposal*> asked;
  proposals.reserve(drafts.size());
  for (Draft& draft : drafts) {
    const DraftedSequence& sequence = drafted(draft.sequence);
    draft.tokens.resize(draft.most);
    draft.probabilities.resize(draft.most);
    proposals.push_back({sizeof(reprise_proposal), sequence.track(), draft.history.data(),
                         static_cast<std::uint32_t>(draft.history.size()), draft.most,
                         draft.tokens.data(), draft.probabilities.data()});
    std::ranges::copy(draft.partition, proposals.back().partition);
    if (!sequence.lost()) asked.push_back(&proposals.back());
  }
  try {
    sdk::checked(drafter_.table().propose, drafter_.handle(), asked.data(), asked.size());
  } catch (const sdk::Failure& failure) {
    for (reprise_proposal& proposal : proposals) proposal.count = 0;
    for (const Draft& draft : drafts) drafted(draft.sequence).fail(failure.what());
  }
  for (std::size_t index = 0; index < drafts.size(); ++index) {
    Draft& draft = drafts[index];
    draft.tokens.resize(std::min(proposals[index].count, draft.most));
    draft.fault = drafted(draft.sequence).take_fault();
  }
}

}  // namespace reprise
