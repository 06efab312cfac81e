#include "core/text/history/trail.hpp"

namespace reprise::history {

const Turn* Trail::peek(const Key& messages) {
  branch_ = {};
  if (current_.record && next_ < current_.record->size()) {
    const Turn& turn = (*current_.record)[next_];
    if (turn.messages == messages) return &turn;
  }
  const Key key = key_for("turns", messages);
  auto record = records_->find(key, loss_);
  if (!record || record->front().messages != messages) return nullptr;
  branch_ = {key, parent(), std::move(record)};
  return &branch_.record->front();
}

void Trail::follow() {
  if (branch_.record) {
    current_ = used_.emplace_back(std::move(branch_));
    next_ = 0;
  }
  pass((*current_.record)[next_++]);
}

void Trail::extend(Record turns) {
  const Key key = key_for("turns", turns.front().messages);
  for (const Turn& turn : turns) pass(turn);
  next_ = turns.size();
  current_ = {key, parent(), std::make_shared<const Record>(std::move(turns))};
  added_.push_back(current_);
}

std::shared_ptr<const Record> Trail::find_reply(const Key& form) {
  return records_->find(key_for("reply", form), loss_);
}

void Trail::save(const std::vector<Key>& forms, const Turn& reply) {
  records_->refresh(used_);
  for (const FiledRecord& filed : added_) records_->put(filed);
  const auto record = std::make_shared<const Record>(1, reply);
  for (const Key& form : forms) records_->put({key_for("reply", form), parent(), record});
}

Key Trail::key_for(std::string_view purpose, const Key& name) const {
  return KeyBuilder("reprise history record").text(purpose).key(path_).key(name).finish();
}

std::optional<Key> Trail::parent() const {
  return current_.record ? std::optional(current_.key) : std::nullopt;
}

void Trail::pass(const Turn& turn) {
  KeyBuilder path("reprise history path");
  path.key(path_).text(turn.spill).bytes(std::as_bytes(std::span(turn.tokens)));
  path_ = path.finish();
}

}  // namespace reprise::history
