#include "core/chat/transcript/transcript_cursor.hpp"

#include <algorithm>

namespace reprise::transcript {

const Segment* TranscriptCursor::peek(const Key& messages) {
  branch_ = {};
  if (current_.node && next_ < current_.node->segments.size()) {
    const Segment& segment = current_.node->segments[next_];
    if (segment.messages == messages) return &segment;
  }
  const Key key = key_for("turns", messages);
  auto node = find(key, loss_);
  if (!node || node->segments.empty() || node->segments.front().messages != messages)
    return nullptr;
  branch_ = {key, parent(), std::move(node)};
  return &branch_.node->segments.front();
}

void TranscriptCursor::follow() {
  if (branch_.node) {
    current_ = used_.emplace_back(std::move(branch_));
    next_ = 0;
  }
  pass(current_.node->segments[next_++]);
}

void TranscriptCursor::extend(std::vector<Segment> segments) {
  const Key key = key_for("turns", segments.front().messages);
  for (const Segment& segment : segments) pass(segment);
  next_ = segments.size();
  current_ = {key, parent(),
              std::make_shared<const TranscriptNode>(TranscriptNode{std::move(segments)})};
  added_.push_back(current_);
}

std::optional<Segment> TranscriptCursor::find_reply(const Key& form) {
  const auto node = find(key_for("reply", form), loss_);
  if (!node || node->segments.empty()) return {};
  return node->segments.front();
}

std::vector<std::string> TranscriptCursor::find_texts(const Key& key) {
  const auto node = find(key, loss_);
  return node ? node->texts : std::vector<std::string>();
}

void TranscriptCursor::keep_texts(const Key& key, std::vector<std::string> texts) {
  const auto is_it = [&](const KeyedNode& keyed) { return keyed.key == key; };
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
  TranscriptStore& store = *sources_.store;
  std::vector<KeyedNode> own;
  for (const KeyedNode& keyed : used_) {
    if (sources_.snapshot && sources_.snapshot->contains(keyed.key)) {
      store.hold(keyed);  // The next turn goes the same way, whatever this server had before.
    } else {
      own.push_back(keyed);
    }
  }
  store.touch(used_);
  store.restore(own, owner);

  const auto node = std::make_shared<const TranscriptNode>(TranscriptNode{{reply}});
  for (const Key& form : forms) added_.push_back({key_for("reply", form), parent(), node});
  for (const KeyedNode& keyed : added_) store.put(keyed, owner);
  used_.insert(used_.end(), added_.begin(), added_.end());
  store.put_snapshot(snapshot, used_, owner);
}

std::shared_ptr<const TranscriptNode> TranscriptCursor::find(const Key& key, Loss& loss) const {
  if (sources_.snapshot) {
    const auto found = sources_.snapshot->find(key);
    if (found != sources_.snapshot->end()) return found->second;
  }
  return sources_.fetches ? sources_.store->find(key, loss) : sources_.store->find_in_memory(key);
}

Key TranscriptCursor::key_for(std::string_view purpose, const Key& name) const {
  return KeyBuilder("reprise history record").text(purpose).key(path_).key(name).finish();
}

std::optional<Key> TranscriptCursor::parent() const {
  return current_.node ? std::optional(current_.key) : std::nullopt;
}

void TranscriptCursor::pass(const Segment& segment) {
  KeyBuilder path("reprise history path");
  path.key(path_).text(segment.spill).bytes(std::as_bytes(std::span(segment.tokens)));
  path_ = path.finish();
}

}  // namespace reprise::transcript
