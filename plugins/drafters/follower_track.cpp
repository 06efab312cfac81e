#include "follower_track.hpp"

#include <cstring>

namespace reprise::drafters {
namespace {

constexpr std::size_t kBaseBytes = sizeof(std::uint32_t);

std::uint32_t base_of(const std::byte* bytes) {
  std::uint32_t base = 0;
  std::memcpy(&base, bytes, kBaseBytes);
  return base;
}

/// Like sdk::checked, but false when the pool is full.
template <class Function, class... Arguments>
bool had_room(Function function, Arguments... arguments) {
  try {
    sdk::checked(function, arguments...);
    return true;
  } catch (const sdk::Failure& failure) {
    if (failure.status() != REPRISE_FULL) throw;
    return false;
  }
}

}  // namespace

void FollowerTrack::restart(std::uint32_t position) {
  sequence_.reset();
  waiting_ = std::vector<std::int32_t>();
  waiting_inputs_ = std::vector<float>();
  base_ = length_ = position;
}

bool FollowerTrack::reserve(std::uint32_t count) {
  if (!sequence_) {
    reprise_sequence* created = nullptr;
    sdk::checked(model_.backend->create, model_.model, &created);
    sequence_.reset(created);
  }
  return had_room(model_.backend->reserve, sequence_.get(), count);
}

void FollowerTrack::catch_up() {
  if (waiting_.empty()) return;
  if (!reserve(waiting_.size())) return restart(length_);
  auto feed = sdk::sized<reprise_feed>();
  feed.sequence = sequence_.get();
  const reprise_feed* const feeds = &feed;
  for (std::size_t done = 0; done < waiting_.size(); done += feed.token_count) {
    feed.tokens = &waiting_[done];
    feed.token_count = std::min<std::size_t>(waiting_.size() - done, model_.step_tokens);
    feed.inputs = model_.input_width > 0 ? &waiting_inputs_[done * model_.input_width] : nullptr;
    sdk::checked(model_.backend->step, model_.model, &feeds, 1);
  }
  waiting_.clear();
  waiting_inputs_ = std::vector<float>();
}

std::unique_ptr<sdk::Track> FollowerTrack::fork(std::uint32_t length) {
  catch_up();
  auto copy = std::make_unique<FollowerTrack>(model_);
  copy->restart(length);
  reprise_sequence* forked = nullptr;
  if (length > base_ && had_room(model_.backend->fork, sequence_.get(), length - base_, &forked)) {
    copy->sequence_.reset(forked);
    copy->base_ = base_;
  }
  return copy;
}

void FollowerTrack::truncate(std::uint32_t length) {
  catch_up();
  last_row_.clear();
  if (length <= base_) return restart(length);
  sdk::checked(model_.backend->truncate, sequence_.get(), length - base_);
  length_ = length;
}

void FollowerTrack::append(std::span<const std::int32_t> tokens, const float* rows) {
  if (const std::size_t width = model_.input_width; width > 0) {
    const float* const last = rows + (tokens.size() - 1) * width;
    if (last_row_.empty()) {
      restart(length_ + 1);
      tokens = tokens.subspan(1);
    }
    waiting_inputs_.insert(waiting_inputs_.end(), last_row_.begin(), last_row_.end());
    waiting_inputs_.insert(waiting_inputs_.end(), rows, last);
    last_row_.assign(last, last + width);
  }
  // It cannot see a picture, so any token will do for those.
  for (const std::int32_t token : tokens) waiting_.push_back(std::max(token, 0));
  length_ += tokens.size();
  if (waiting_.size() >= kMostWaiting) catch_up();
}

bool FollowerTrack::export_range(std::uint32_t first, std::uint32_t count, std::byte* tokens,
                                 std::byte* state) {
  catch_up();
  const std::uint32_t end = first + count;
  if (base_ > end || (state != nullptr && last_row_.size() != model_.input_width)) return false;
  if (count > 0) {
    std::fill_n(tokens, count * model_.export_token_bytes(), std::byte{});
    std::memcpy(tokens, &base_, kBaseBytes);
  }
  if (const std::uint32_t start = std::max(first, base_); start < end) {
    sdk::checked(model_.backend->export_tokens, sequence_.get(), start - base_, end - start,
                 tokens + kBaseBytes);
  }
  if (state == nullptr) return true;

  std::fill_n(state, model_.export_state_bytes(), std::byte{});
  std::memcpy(state, &base_, kBaseBytes);
  state = std::ranges::copy(std::as_bytes(std::span(last_row_)), state + kBaseBytes).out;
  if (model_.recurrent() && seen() > 0) {
    sdk::checked(model_.backend->export_state, sequence_.get(), state);
  }
  return true;
}

void FollowerTrack::import_tokens(std::uint32_t count, const std::byte* bytes) {
  catch_up();
  last_row_.clear();
  const std::uint32_t end = length_ + count;
  if (bytes == nullptr) return restart(end);
  // Rows are of use only after the very rows that they followed.
  if (const std::uint32_t base = base_of(bytes); base != base_) {
    restart(base >= length_ && base <= end ? base : end);
  }
  if (length_ == end) return;
  if (!reserve(end - length_)) return restart(end);
  sdk::checked(model_.backend->import_tokens, sequence_.get(), end - length_, bytes + kBaseBytes);
  length_ = end;
}

void FollowerTrack::import_state(const std::byte* bytes) {
  last_row_.resize(bytes != nullptr ? model_.input_width : 0);
  const std::span row = std::as_writable_bytes(std::span(last_row_));
  if (!row.empty()) std::copy_n(bytes + kBaseBytes, row.size(), row.begin());
  if (!model_.recurrent() || seen() == 0) return;
  if (bytes == nullptr || base_of(bytes) != base_) return restart(length_);
  sdk::checked(model_.backend->import_state, sequence_.get(), bytes + kBaseBytes + row.size());
}

bool FollowerTrack::begin_draft(std::int32_t next, std::uint32_t depth, reprise_feed& feed) {
  if (last_row_.size() != model_.input_width) return false;
  if (model_.recurrent()) catch_up();
  if (!reserve(waiting_.size() + depth)) {
    restart(length_);
    return false;
  }
  if (model_.recurrent() && seen() > 0) {
    snapshot_.resize(model_.footprint.state_bytes);
    sdk::checked(model_.backend->export_state, sequence_.get(), snapshot_.data());
  }
  waiting_.push_back(next);
  waiting_inputs_.insert(waiting_inputs_.end(), last_row_.begin(), last_row_.end());
  feed.sequence = sequence_.get();
  feed.tokens = waiting_.data();
  feed.token_count = waiting_.size();
  feed.inputs = waiting_inputs_.empty() ? nullptr : waiting_inputs_.data();
  return true;
}

/// The drafts that prove right are read again with the next draft's first token, for almost
/// nothing.
void FollowerTrack::end_draft() {
  waiting_.clear();
  waiting_inputs_.clear();
  sdk::checked(model_.backend->truncate, sequence_.get(), seen());
  if (snapshot_.empty()) return;
  sdk::checked(model_.backend->import_state, sequence_.get(), snapshot_.data());
  snapshot_ = std::vector<std::byte>();
}

}  // namespace reprise::drafters
