#include "core/chat/transcript/transcript_cursor.hpp"

#include <algorithm>

namespace reprise::transcript {

const Segment* TranscriptCursor::peek(const Key& messages) {
  branch_ = {};
  if (current_.record && next_ < current_.record->turns.size()) {
    const Segment& turn = current_.record->turns[next_];
    if (turn.messages == messages) return &turn;
  }
  const Key key = key_for("turns", messages);
  auto record = find(key, loss_);
  if (!record || record->turns.empty() || record->turns.front().messages != messages)
    return nullptr;
  branch_ = {key, parent(), std::move(record)};
  return &branch_.record->turns.front();
}

void TranscriptCursor::follow() {
  if (branch_.record) {
    current_ = used_.emplace_back(std::move(branch_));
    next_ = 0;
  }
  pass(current_.record->turns[next_++]);
}

void TranscriptCursor::extend(std::vector<Segment> turns) {
  const Key key = key_for("turns", turns.front().messages);
  for (const Segment& turn : turns) pass(turn);
  next_ = turns.size();
  current_ = {key, parent(),
              std::make_shared<const TranscriptNode>(TranscriptNode{std::move(turns)})};
  added_.push_back(current_);
}

std::optional<Segment> TranscriptCursor::find_reply(const Key& form) {
  const auto record = find(key_for("reply", form), loss_);
  if (!record || record->turns.empty()) return {};
  return record->turns.front();
}

std::vector<std::string> TranscriptCursor::find_texts(const Key& key) {
  const auto record = find(key, loss_);
  return record ? record->texts : std::vector<std::string>();
}

void TranscriptCursor::keep_texts(const Key& key, std::vector<std::string> texts) {
  const auto is_it = [&](const FiledNode& filed) { return filed.key == key; };
  if (std::ranges::any_of(added_, is_it)) return;
  Loss loss;  // The texts are at hand, so nothing is lost.
  if (auto known = find(key, loss); known && known->texts == texts) {
    used_.push_back({key, {}, std::move(known)});
  } else {
    added_.push_back(
        {key, {}, std::make_shared<const TranscriptNode>(TranscriptNode{{}, std::move(texts)})});
  }
}

void TranscriptCursor::save(const std::vector<Key>& forms, const Segment& reply,
                            const Key& snapshot, const std::string& owner) {
  TranscriptStore& records = *sources_.records;
  std::vector<FiledNode> own;
  for (const FiledNode& filed : used_) {
    if (sources_.snapshot && sources_.snapshot->contains(filed.key)) {
      records.hold(filed);  // The next turn goes the same way, whatever this server had before.
    } else {
      own.push_back(filed);
    }
  }
  records.touch(used_);
  records.restore(own, owner);

  const auto record = std::make_shared<const TranscriptNode>(TranscriptNode{{reply}});
  for (const Key& form : forms) added_.push_back({key_for("reply", form), parent(), record});
  for (const FiledNode& filed : added_) records.put(filed, owner);
  used_.insert(used_.end(), added_.begin(), added_.end());
  records.put_snapshot(snapshot, used_, owner);
}

std::shared_ptr<const TranscriptNode> TranscriptCursor::find(const Key& key, Loss& loss) const {
  if (sources_.snapshot) {
    const auto found = sources_.snapshot->find(key);
    if (found != sources_.snapshot->end()) return found->second;
  }
  return sources_.asks_tiers ? sources_.records->find(key, loss) : sources_.records->held(key);
}

Key TranscriptCursor::key_for(std::string_view purpose, const Key& name) const {
  return KeyBuilder("reprise history record").text(purpose).key(path_).key(name).finish();
}

std::optional<Key> TranscriptCursor::parent() const {
  return current_.record ? std::optional(current_.key) : std::nullopt;
}

void TranscriptCursor::pass(const Segment& turn) {
  KeyBuilder path("reprise history path");
  path.key(path_).text(turn.spill).bytes(std::as_bytes(std::span(turn.tokens)));
  path_ = path.finish();
}

}  // namespace reprise::transcript
