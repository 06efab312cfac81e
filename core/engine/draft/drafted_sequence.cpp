#include "core/engine/draft/drafted_sequence.hpp"

namespace reprise {
namespace {

template <class Value>
Value* data_or_null(std::span<Value> values) {
  return values.empty() ? nullptr : values.data();
}

}  // namespace

DraftedSequence::DraftedSequence(const OpenDrafter& drafter, std::unique_ptr<Sequence> own)
    : drafter_(drafter), own_(std::move(own)), track_(nullptr, drafter.table().release) {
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
  std::unique_ptr<Sequence> own = own_->fork(length);
  if (!own) return nullptr;
  auto copy = std::make_unique<DraftedSequence>(drafter_, std::move(own));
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
  own_->truncate(length);
  length_ = length;
  call(drafter_.table().truncate, length);
}

void DraftedSequence::follow(const Feed& feed) {
  const std::size_t settled = feed.tokens.size() - feed.tentative;
  const std::span<const float> rows = feed.tap.subspan(settled * drafter_.tap_width());
  tentative_.assign(feed.tokens.begin() + settled, feed.tokens.end());
  tentative_rows_.assign(rows.begin(), rows.end());
  append(feed.tokens.first(settled), feed.tap);
}

void DraftedSequence::keep(std::uint32_t count) {
  own_->keep(count);
  append(std::span(tentative_).first(count), tentative_rows_);
  tentative_rows_ = std::vector<float>();
}

void DraftedSequence::append(std::span<const Token> tokens, std::span<const float> rows) {
  if (tokens.empty()) return;
  length_ += tokens.size();
  call(drafter_.table().append, tokens.data(), data_or_null(rows),
       static_cast<std::uint32_t>(tokens.size()));
}

bool DraftedSequence::export_drafter_state(std::uint32_t first, std::uint32_t count,
                                           std::span<std::byte> tokens,
                                           std::span<std::byte> state) {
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

}  // namespace reprise
