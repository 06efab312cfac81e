#include "core/engine/cache/write_back.hpp"

#include <fmt/core.h>

#include <exception>
#include <utility>

#include "core/lib/base/log.hpp"

namespace reprise::cache {

/// Puts the blob that `make` exports, which reaches `end` and has `bytes`.
template <class Export>
bool WriteBack::save(ResidentSequence& entry, std::uint32_t end, std::size_t bytes, Export make) {
  if (end >= entry.write_status->lost_from) return true;
  if (!context_.store->has_room(bytes)) return false;
  try {
    ExportedBlob blob = make();
    if (entry.suspect) context_.store->remove(blob.info.key);
    put(std::move(blob), entry.write_status);
  } catch (const std::exception& error) {
    entry.write_status->lost_from = end;
    note_fault(*entry.write_status,
               fmt::format("its state could not be exported: {}", error.what()));
  }
  return true;
}

bool WriteBack::save_pages(ResidentSequence& entry, std::size_t most) {
  if (context_.store == nullptr || !entry.keep) return true;
  const std::size_t pages = entry.chain.pages().size();
  const std::size_t bytes =
      context_.bytes_of(kPageTokens) + context_.drafter_bytes(kPageTokens, false);
  entry.stored.resize(std::max(entry.stored.size(), pages));
  for (; entry.stored_run < pages; ++entry.stored_run) {
    const std::uint32_t index = entry.stored_run;
    if (entry.stored[index]) continue;
    const auto make = [&] { return export_page(context_, entry, index); };
    if (most-- == 0 || !save(entry, (index + 1) * kPageTokens, bytes, make)) {
      return false;
    }
    entry.stored[index] = true;
  }
  return true;
}

bool WriteBack::persist(ResidentSequence& entry) {
  if (context_.store != nullptr) {
    if (!save_pages(entry)) return false;
    for (auto due = entry.due.begin(); due != entry.due.end(); due = entry.due.erase(due)) {
      if (!save_due_point(entry, due->first, due->second)) return false;
    }
    if (entry.record && entry.due_at != kNever) queue_commit(entry);
  }
  entry.due.clear();
  entry.due_at = kNever;
  entry.suspect = entry.suspect && entry.leased;
  return true;
}

bool WriteBack::save_due_point(ResidentSequence& entry, std::uint32_t position, bool newest) {
  // A dense model's point may have no tokens, and a state that was evicted has been written.
  const ResumePointCache::Point* const state = states_.find(entry.chain.point(position));
  if (context_.hybrid() ? state == nullptr : position % kPageTokens == 0) return true;
  const std::size_t drafter_state = context_.drafter_bytes(position % kPageTokens, true);
  return save(entry, position, context_.point_bytes(position) + drafter_state, [&] {
    ExportedBlob blob = state != nullptr ? state->blob : export_point(context_, entry, position);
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

void WriteBack::save_record(const ConversationSummary& record,
                            const std::shared_ptr<WriteStatus>& write_status) {
  if (context_.store == nullptr) return;
  for (const Key& key : record.keys) {
    if (Payload payload = conversations_.dump(key); payload.size > 0) {
      BlobInfo info{.key = key,
                    .kind = BlobInfo::Kind::record,
                    .model = context_.options.identity.name,
                    .owner = record.partition.owner()};
      records_[key] = {{std::move(info), std::move(payload)}, write_status};
    }
  }
}

void WriteBack::put(ExportedBlob blob, const std::shared_ptr<WriteStatus>& write_status) {
  writes_.push_back(
      {write_status, context_.store->put(blob.info, std::move(blob.payload)), blob.info});
  ++write_status->pending;
  write_status->mark = context_.store->mark();
}

/// The points that were written the time before are spared once more. This turn may prove to be a
/// side request, and after a crash they are all that its conversation has.
void WriteBack::queue_commit(ResidentSequence& entry) {
  ConversationSummary& record = *entry.record;
  if (record.saved) return;
  Commit commit{entry.record, record.superseded};
  std::erase_if(commit.removals,
                [&](const Key& key) { return std::ranges::count(record.written, key) > 0; });
  record.written.clear();
  for (const ResumePointRef& claim : record.claims) {
    if (claim.position >= std::min(record.input_end, record.length())) {
      record.written.push_back(claim.key);
    }
  }
  writes_.push_back({.write_status = entry.write_status, .commit = std::move(commit)});
  ++entry.write_status->pending;
}

bool WriteBack::poll() {
  const auto is_over = [](const Write& write) {
    return !write.result.valid() ||
           write.result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  };
  for (; !writes_.empty() && is_over(writes_.front()); writes_.pop_front()) {
    resolve(writes_.front());
  }
  for (auto next = records_.begin(); next != records_.end(); next = records_.erase(next)) {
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
    if (write.info.kind == BlobInfo::Kind::page && write.info.end < write_status.lost_from &&
        !context_.store->is_listed(write.info.key)) {
      write_status.lost_from = write.info.end;
    }
    return;
  }
  if (write_status.fault) return;
  ConversationSummary& record = *write.commit.record;
  for (const Key& key : write.commit.removals) {
    if (!conversations_.claims(key)) context_.store->remove(key);
    std::erase(record.superseded, key);
  }
  record.saved = true;
  save_record(record, write.write_status);
}

void WriteBack::note_fault(WriteStatus& write_status, const std::string& fault) {
  if (write_status.fault) return;
  write_status.fault = fault;
  if (write_status.reply_sent) log::warning("a conversation could not be written: " + fault);
}

}  // namespace reprise::cache
