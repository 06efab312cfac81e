#include "core/engine/cache/write_back.hpp"

#include <fmt/format.h>

#include <exception>
#include <utility>

#include "core/lib/base/log.hpp"

namespace reprise::cache {

/// Puts the blob that `make` exports, which reaches `end` and has `bytes`.
template <class Export>
bool WriteBack::save(ResidentSequence& sequence, std::uint32_t end, std::size_t bytes,
                     Export make) {
  if (end >= sequence.write_status()->lost_from) return true;
  if (!context_.store->has_room(bytes)) return false;
  try {
    ExportedBlob blob = make();
    if (sequence.backlog().is_suspect()) context_.store->remove(blob.info.key);
    put(std::move(blob), sequence.write_status());
  } catch (const std::exception& error) {
    sequence.write_status()->lost_from = end;
    note_fault(*sequence.write_status(),
               fmt::format("its state could not be exported: {}", error.what()));
  }
  return true;
}

bool WriteBack::save_pages(ResidentSequence& sequence, std::size_t most) {
  if (context_.store == nullptr || !sequence.is_cacheable()) return true;
  const std::size_t pages = sequence.chain().pages().size();
  const std::size_t bytes =
      context_.bytes_of(kPageTokens) + context_.drafter_bytes(kPageTokens, false);
  WriteBacklog& backlog = sequence.backlog();
  while (const std::optional<std::uint32_t> page = backlog.first_unsaved_page(pages)) {
    const auto make = [&] { return export_page(context_, sequence, *page); };
    if (most-- == 0 || !save(sequence, (*page + 1) * kPageTokens, bytes, make)) return false;
    backlog.note_saved(*page);
  }
  for (const auto& item : sequence.windows().held()) {
    const std::uint32_t page = item.first;
    if (item.second || page >= pages) continue;
    const auto make = [&] { return export_window_page(context_, sequence, page); };
    if (most-- == 0 ||
        !save(sequence, (page + 1) * kPageTokens, context_.window_bytes_of(kPageTokens), make))
      return false;
    sequence.windows().hold(page, true);
  }
  return true;
}

bool WriteBack::save_window_page(ResidentSequence& sequence, std::uint32_t page, std::size_t most) {
  if (context_.store == nullptr || !sequence.is_cacheable()) return true;
  if (!sequence.windows().held().at(page) && !save_pages(sequence, most)) return false;
  WriteBacklog& backlog = sequence.backlog();
  for (;;) {
    const auto next = backlog.points().upper_bound(page * kPageTokens);
    if (next == backlog.points().end() || next->first / kPageTokens > page) return true;
    const auto [position, newest] = *next;
    if (!save_pages(sequence, most) || !save_due_point(sequence, position, newest)) return false;
    backlog.remove_point(position);
  }
}

bool WriteBack::persist(ResidentSequence& sequence) {
  WriteBacklog& backlog = sequence.backlog();
  if (context_.store != nullptr) {
    if (!save_pages(sequence)) return false;
    while (!backlog.points().empty()) {
      const auto [position, newest] = *backlog.points().begin();
      if (!save_due_point(sequence, position, newest)) return false;
      backlog.remove_point(position);
    }
    if (sequence.summary() && backlog.due_at() != kNever) queue_retirement(sequence);
  }
  backlog.note_persisted(sequence.is_leased());
  return true;
}

bool WriteBack::save_due_point(ResidentSequence& sequence, std::uint32_t position, bool newest) {
  // A point that was evicted has been written, and one without a state may have no tokens either.
  // But even an empty one keeps the pages of its window in the tiers.
  const Key key = sequence.chain().point(position);
  const ResumePointCache::Point* const state = resident_points_.find(key);
  const bool is_empty = position % kPageTokens == 0 && context_.window() == 0;
  if (context_.hybrid() ? state == nullptr : is_empty) return true;
  if (state == nullptr && !sequence.windows().holds_tail(position)) {
    // It was written when its window page was dropped.
    context_.store->touch({&key, 1}, sequence.write_status()->turn);
    return true;
  }
  const std::size_t drafter_state = context_.drafter_bytes(position % kPageTokens, true);
  return save(sequence, position, context_.point_bytes(position) + drafter_state, [&] {
    ExportedBlob blob = state != nullptr ? state->blob : export_point(context_, sequence, position);
    blob.info.newest = newest;
    return blob;
  });
}

bool WriteBack::save_point(const ResumePointCache::Point& point) {
  if (context_.store == nullptr || point.blob.info.end >= point.write_status->lost_from)
    return true;
  if (!context_.store->has_room(point.blob.payload.size)) return false;
  put(point.blob, point.write_status);
  return true;
}

void WriteBack::save_summary(const ConversationSummary& summary,
                             const std::shared_ptr<WriteStatus>& write_status) {
  if (context_.store == nullptr) return;
  for (const Key& key : summary.keys) {
    if (Payload payload = conversations_.dump(key); payload.size > 0) {
      BlobInfo info{.key = key,
                    .kind = BlobInfo::Kind::record,
                    .model = context_.options.identity.name,
                    .owner = summary.partition.owner()};
      summaries_[key] = {{std::move(info), std::move(payload)}, write_status};
    }
  }
}

void WriteBack::put(ExportedBlob blob, const std::shared_ptr<WriteStatus>& write_status) {
  blob.info.turn = write_status->turn;
  writes_.push_back(
      {write_status, context_.store->put(blob.info, std::move(blob.payload)), blob.info});
  ++write_status->pending;
  write_status->mark = context_.store->mark();
}

/// The points that were written the time before are spared once more. This turn may prove to be a
/// side request, and after a crash they are all that its conversation has.
void WriteBack::queue_retirement(ResidentSequence& sequence) {
  ConversationSummary& summary = *sequence.summary();
  if (summary.saved) return;
  Retirement retirement{sequence.summary(), summary.superseded};
  std::erase_if(retirement.removals,
                [&](const Key& key) { return std::ranges::count(summary.written, key) > 0; });
  summary.written.clear();
  for (const ResumePointRef& point : summary.resume_points) {
    if (point.position >= std::min(summary.input_end, summary.length())) {
      summary.written.push_back(point.key);
    }
  }
  writes_.push_back({.write_status = sequence.write_status(), .retirement = std::move(retirement)});
  ++sequence.write_status()->pending;
}

bool WriteBack::poll() {
  const auto is_over = [](const Write& write) {
    return !write.result.valid() ||
           write.result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  };
  for (; !writes_.empty() && is_over(writes_.front()); writes_.pop_front()) {
    resolve(writes_.front());
  }
  for (auto next = summaries_.begin(); next != summaries_.end(); next = summaries_.erase(next)) {
    const auto& [blob, write_status] = next->second;
    if (!context_.store->has_room(blob.payload.size)) return false;
    put(blob, write_status);
  }
  return true;
}

void WriteBack::resolve(const Write& write) {
  WriteStatus& write_status = *write.write_status;
  --write_status.pending;
  if (write.result.valid()) {
    const WriteFault& fault = write.result.get();
    if (!fault) return;
    note_fault(write_status, *fault);
    // One tier may have failed while another took it.
    if (write.info.kind == BlobInfo::Kind::page && !write.info.is_window_page &&
        write.info.end < write_status.lost_from && !context_.store->is_listed(write.info.key)) {
      write_status.lost_from = write.info.end;
    }
    return;
  }
  if (write_status.fault) return;
  ConversationSummary& summary = *write.retirement.summary;
  for (const Key& key : write.retirement.removals) {
    if (!conversations_.is_wanted(key)) context_.store->remove(key);
    std::erase(summary.superseded, key);
  }
  summary.saved = true;
  save_summary(summary, write.write_status);
}

void WriteBack::note_fault(WriteStatus& write_status, const std::string& fault) {
  if (write_status.fault) return;
  write_status.fault = fault;
  if (write_status.reply_sent) log::warning("a conversation could not be written: " + fault);
}

}  // namespace reprise::cache
