#include "core/engine/cache/saver.hpp"

#include <fmt/core.h>

#include <exception>
#include <utility>

#include "core/lib/base/log.hpp"

namespace reprise::cache {

/// Puts the blob that `make` exports, which reaches `end` and has `bytes`.
template <class Export>
bool Saver::save(Entry& entry, std::uint32_t end, std::size_t bytes, Export make) {
  if (end >= entry.receipt->lost_from) return true;
  if (!context_.store->has_room(bytes)) return false;
  try {
    Blob blob = make();
    if (entry.suspect) context_.store->remove(blob.info.key);
    put(std::move(blob), entry.receipt);
  } catch (const std::exception& error) {
    entry.receipt->lost_from = end;
    note_fault(*entry.receipt, fmt::format("its state could not be exported: {}", error.what()));
  }
  return true;
}

bool Saver::save_pages(Entry& entry, std::size_t most) {
  if (context_.store == nullptr || !entry.keep) return true;
  const std::size_t pages = entry.trail.pages().size();
  const std::size_t bytes =
      context_.bytes_of(kPageTokens) + context_.annex_bytes(kPageTokens, false);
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

bool Saver::persist(Entry& entry) {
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

bool Saver::save_due_point(Entry& entry, std::uint32_t position, bool newest) {
  // A dense model's point may have no tokens, and a state that was evicted has been written.
  const States::Point* const state = states_.find(entry.trail.point(position));
  if (context_.hybrid() ? state == nullptr : position % kPageTokens == 0) return true;
  const std::size_t annex = context_.annex_bytes(position % kPageTokens, true);
  return save(entry, position, context_.point_bytes(position) + annex, [&] {
    Blob blob = state != nullptr ? state->blob : export_point(context_, entry, position);
    blob.info.newest = newest;
    return blob;
  });
}

bool Saver::save_point(const States::Point& point) {
  if (context_.store == nullptr || point.blob.info.end >= point.receipt->lost_from) return true;
  if (!context_.store->has_room(point.blob.payload.size)) return false;
  put(point.blob, point.receipt);
  return true;
}

void Saver::save_record(const Record& record, const std::shared_ptr<Receipt>& receipt) {
  if (context_.store == nullptr) return;
  for (const Key& key : record.keys) {
    if (Payload payload = history_.dump(key); payload.size > 0) {
      BlobInfo info{.key = key,
                    .kind = BlobInfo::Kind::record,
                    .model = context_.options.identity.name,
                    .owner = record.partition.owner()};
      records_[key] = {{std::move(info), std::move(payload)}, receipt};
    }
  }
}

void Saver::put(Blob blob, const std::shared_ptr<Receipt>& receipt) {
  writes_.push_back({receipt, context_.store->put(blob.info, std::move(blob.payload)), blob.info});
  ++receipt->pending;
  receipt->mark = context_.store->mark();
}

/// The points that were written the time before are spared once more. This turn may prove to be a
/// side request, and after a crash they are all that its conversation has.
void Saver::queue_commit(Entry& entry) {
  Record& record = *entry.record;
  if (record.saved) return;
  Commit commit{entry.record, record.superseded};
  std::erase_if(commit.removals,
                [&](const Key& key) { return std::ranges::count(record.written, key) > 0; });
  record.written.clear();
  for (const Claim& claim : record.claims) {
    if (claim.position >= std::min(record.input_end, record.length())) {
      record.written.push_back(claim.key);
    }
  }
  writes_.push_back({.receipt = entry.receipt, .commit = std::move(commit)});
  ++entry.receipt->pending;
}

bool Saver::poll() {
  const auto is_over = [](const Write& write) {
    return !write.result.valid() ||
           write.result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  };
  for (; !writes_.empty() && is_over(writes_.front()); writes_.pop_front()) {
    resolve(writes_.front());
  }
  for (auto next = records_.begin(); next != records_.end(); next = records_.erase(next)) {
    const auto& [blob, receipt] = next->second;
    if (!context_.store->has_room(blob.payload.size)) return false;
    put(blob, receipt);
  }
  return true;
}

void Saver::resolve(const Write& write) {
  Receipt& receipt = *write.receipt;
  --receipt.pending;
  if (write.result.valid()) {
    const WriteFault& fault = write.result.get();
    if (!fault) return;
    note_fault(receipt, *fault);
    // One tier may have failed while another took it.
    if (write.info.kind == BlobInfo::Kind::page && write.info.end < receipt.lost_from &&
        !context_.store->is_listed(write.info.key)) {
      receipt.lost_from = write.info.end;
    }
    return;
  }
  if (receipt.fault) return;
  Record& record = *write.commit.record;
  for (const Key& key : write.commit.removals) {
    if (!history_.claims(key)) context_.store->remove(key);
    std::erase(record.superseded, key);
  }
  record.saved = true;
  save_record(record, write.receipt);
}

void Saver::note_fault(Receipt& receipt, const std::string& fault) {
  if (receipt.fault) return;
  receipt.fault = fault;
  if (receipt.reply_sent) log::warning("a conversation could not be written: " + fault);
}

}  // namespace reprise::cache
