#include "core/cli/simulate/simulation.hpp"

#include <algorithm>
#include <cstring>
#include <deque>

#include "core/cli/simulate/resume_plan.hpp"
#include "core/engine/cache/page_chain.hpp"
#include "core/engine/store/index.hpp"
#include "core/lib/base/error.hpp"

namespace reprise::simulate {
namespace {

using cache::kPageTokens;

/// A blob of a request: its page that ends after `pages`, or one that hangs off that page.
struct Blob {
  enum Kind : std::uint8_t { kPage, kWindowPage, kPoint };

  Kind kind = kPage;
  std::uint32_t pages = 0;
  std::uint32_t pages_saved = 1;
  std::optional<bool> is_newest = {};  ///< A point that is only used stays what it was.
};

Key key_of(PageId page, Blob::Kind kind = Blob::kPage) {
  const std::uint64_t id = kind == Blob::kPage ? page : chained(~page, kind);
  Key key{};
  std::memcpy(key.data(), &id, sizeof id);
  return key;
}

Key key_of(const TracedRequest& request, const Blob& blob) {
  return key_of(request.pages[blob.pages - 1], blob.kind);
}

struct TierModel {
  TierModel(const sdk::Rules& policy, const TierStatus& status)
      : index(policy, status), capacity(status.capacity), traffic{status.name} {}

  void put(store::IndexEntry entry) {
    if (!index.admits(entry, capacity) ||
        !index.could_fit(entry.info.kind, entry.bytes, entry.info.parent, capacity)) {
      return;
    }
    while (const std::optional<Key> victim = index.next_victim(capacity, entry.last_used, &entry)) {
      if (*victim == entry.info.key) return;
      index.erase(*victim);
    }
    traffic.bytes_written += entry.bytes;
    index.insert(std::move(entry));
  }

  store::Index index;
  const std::uint64_t capacity;
  Traffic traffic;
};

class Simulation {
 public:
  Simulation(const ModelShape& model, const sdk::Rules& policy, std::span<const TierStatus> tiers)
      : model_(model), plan_(policy, is_hybrid()) {
    for (const TierStatus& tier : tiers) tiers_.emplace_back(policy, tier);
  }

  /// Returns the pages that the request reuses.
  std::uint32_t start(const TracedRequest& request, Turn turn) {
    std::uint32_t known = 0;
    while (known < request.prompt_pages && holder(key_of(request.pages[known]))) ++known;
    const std::uint32_t resumed = resume_position(request, known);

    std::vector<Blob> blobs;
    for (std::uint32_t end = 1; end <= resumed; ++end) blobs.push_back({Blob::kPage, end});
    for (std::uint32_t end = first_seen(resumed) + 1; end <= resumed; ++end) {
      blobs.push_back({Blob::kWindowPage, end});
    }
    if (is_hybrid() && resumed > 0) blobs.push_back({Blob::kPoint, resumed, resumed});
    for (const Blob& blob : blobs)
      holder(key_of(request, blob))->traffic.bytes_read += bytes_of(blob);

    const ResumePlan::Points points =
        has_points() ? plan_.begin(request, resumed, known) : ResumePlan::Points();
    add_prefill(resumed, request.prompt_pages, points.optional, blobs);
    write(request, blobs, turn, request.start);
    for (const PageId page : points.superseded) {
      for (TierModel& tier : tiers_) tier.index.erase(key_of(page, Blob::kPoint));
    }
    return resumed;
  }

  void end(const TracedRequest& request, Turn turn) {
    std::vector<Blob> blobs;
    add_prefill(request.prompt_pages, request.pages.size(), {}, blobs);
    write(request, blobs, turn, request.end);
    const TurnEnd end{turn, request.owner,
                      request.pages.empty() ? Key{} : key_of(request.pages.back()),
                      request.tokens + request.reply_tokens, request.ending};
    for (TierModel& tier : tiers_) {
      tier.index.end_turn(end, request.end);
      if (!tier.index.fault().empty()) throw Error(tier.index.fault());
    }
  }

  std::vector<Traffic> traffic() const {
    std::vector<Traffic> all;
    all.reserve(tiers_.size());
    for (const TierModel& tier : tiers_) all.push_back(tier.traffic);
    return all;
  }

 private:
  bool is_hybrid() const { return model_.state_bytes > 0; }
  /// Without a state a point is empty, but it keeps the pages of its window in the tiers.
  bool has_points() const { return is_hybrid() || model_.window > 0; }

  std::uint64_t bytes_of(const Blob& blob) const {
    if (blob.kind == Blob::kPoint) return model_.state_bytes;
    return kPageTokens * (blob.kind == Blob::kPage ? model_.token_bytes : model_.window_bytes);
  }

  /// A turn's newest two points lie within a page and have its tokens so far. The blob at that
  /// page's start takes their room, which is that of both if the reply ends there too.
  std::uint64_t room_of(const TracedRequest& request, const Blob& blob) const {
    if (blob.kind != Blob::kPoint || blob.is_newest != true) return bytes_of(blob);
    const auto point_at = [&](std::uint32_t end) {
      return model_.state_bytes + end % kPageTokens * (model_.token_bytes + model_.window_bytes);
    };
    const bool ends_reply = blob.pages == request.pages.size() &&
                            (request.reply_tokens > 0 || blob.pages > request.prompt_pages);
    return (blob.pages == request.prompt_pages ? point_at(request.tokens) : 0) +
           (ends_reply ? point_at(request.tokens + request.reply_tokens) : 0);
  }

  /// Returns the index of the first window page that the token after so many pages sees.
  std::uint32_t first_seen(std::uint32_t pages) const {
    if (model_.window == 0) return pages;
    return (std::max(pages * kPageTokens + 1, model_.window) - model_.window) / kPageTokens;
  }

  /// Returns the fastest tier that has the blob, or null.
  TierModel* holder(const Key& key) {
    for (TierModel& tier : tiers_) {
      if (tier.index.find(key) != nullptr) return &tier;
    }
    return nullptr;
  }

  std::uint32_t resume_position(const TracedRequest& request, std::uint32_t known) {
    const auto has = [&](Blob::Kind kind, std::uint32_t pages) {
      return holder(key_of(request, {kind, pages})) != nullptr;
    };
    std::uint32_t position = known;
    while (position > 0) {
      if (!is_hybrid() || has(Blob::kPoint, position)) {
        std::uint32_t gap = position;
        while (gap > first_seen(position) && has(Blob::kWindowPage, gap)) --gap;
        if (gap == first_seen(position)) break;
        position = gap;
      }
      --position;
    }
    return position;
  }

  /// Adds the blobs that are made between two positions.
  void add_prefill(std::uint32_t from, std::uint32_t to, const std::set<std::uint32_t>& optional,
                   std::vector<Blob>& blobs) const {
    for (std::uint32_t end = from + 1, last_point = from; end <= to; ++end) {
      blobs.push_back({Blob::kPage, end});
      if (model_.window > 0) blobs.push_back({Blob::kWindowPage, end});
      if (has_points() && (end == to || optional.contains(end))) {
        blobs.push_back({Blob::kPoint, end, end == to ? end : end - last_point, end == to});
        last_point = end;
      }
    }
  }

  /// Each tier hears of those that it has, and is offered the others.
  void write(const TracedRequest& request, std::span<const Blob> blobs, Turn turn, double now) {
    for (TierModel& tier : tiers_) {
      for (const Blob& blob : blobs) {
        const Key key = key_of(request, blob);
        if (tier.index.use(key, now, turn, blob.is_newest) != nullptr) continue;
        std::optional<Key> parent;
        if (const std::uint32_t before = blob.pages - (blob.kind == Blob::kPage); before > 0) {
          parent = key_of(request.pages[before - 1]);
          if (tier.index.find(*parent) == nullptr) break;
        }
        const bool is_point = blob.kind == Blob::kPoint;
        tier.put({.info = {.key = key,
                           .kind = is_point ? BlobInfo::Kind::resume_point : BlobInfo::Kind::page,
                           .parent = parent,
                           .end = blob.pages * kPageTokens,
                           .tokens = blob.pages_saved * kPageTokens,
                           .newest = blob.is_newest.value_or(false),
                           .owner = request.owner,
                           .window = model_.window,
                           .is_window_page = blob.kind == Blob::kWindowPage,
                           .turn = turn},
                  .bytes = room_of(request, blob),
                  .last_used = now});
      }
    }
  }

  const ModelShape model_;
  ResumePlan plan_;
  std::deque<TierModel> tiers_;
};

}  // namespace

Result run(const Trace& trace, const ModelShape& model, const sdk::Rules& policy,
           std::span<const TierStatus> tiers) {
  Result result{.capacity = tiers.back().capacity, .prompt_tokens = trace.prompt_tokens};
  Simulation simulation(model, policy, tiers);
  for (const Event& event : trace.events) {
    const TracedRequest& request = trace.requests[event.request];
    const Turn turn{request.conversation, event.request + 1};
    if (event.is_end) {
      simulation.end(request, turn);
    } else {
      result.reused += std::uint64_t{kPageTokens} * simulation.start(request, turn);
    }
  }
  result.traffic = simulation.traffic();
  return result;
}

}  // namespace reprise::simulate
