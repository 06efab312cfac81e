// The reasons for which a request may prefill tokens that this server or its tiers once had. Their
// names are public: they stand in replies, in the log, in /health and in /metrics.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "core/engine/cache/report.hpp"

namespace reprise::miss {

enum class Reason {
  /// It continues no known conversation, or is a first turn that parts from an earlier one.
  new_conversation,
  /// A message changed, or the messages are the same and their tokens are not.
  history_edited,
  /// A tool came or went, or its definition changed.
  tools_changed,
  /// Its state made way for others, was deleted, or was only resident in a server that has stopped.
  evicted,
  /// A blob failed its checks, and was removed.
  damaged,
  /// A tier could not be read, or had refused the write.
  tier_failed,
  /// Its last turn was served with other weights, another KV layout or other numerics.
  other_model,
  /// A compressor has just shortened earlier messages.
  compressed,
  /// The request ruled reuse out, or a hybrid model's last reply was cut by a stop string.
  not_cached,
  /// It holds a turn of which neither this server nor a tier had a summary in time.
  served_elsewhere,
};

struct ReasonInfo {
  Reason reason;
  std::string_view name;
  bool is_loss;  ///< State was lost or not kept, rather than that the prompt is new or changed.
  /// What an operator can do about it. This is null where the miss is to be expected.
  const char* remedy;
};

/// Every reason, in the order of the enumeration.
inline constexpr std::array<ReasonInfo, 10> kReasons = {{
    {Reason::new_conversation, "new_conversation", false, nullptr},
    {Reason::history_edited, "history_edited", false,
     "keep times and other changing text out of early messages, and set history.render to "
     "\"append\""},
    {Reason::tools_changed, "tools_changed", false, "send the same tools in the same order"},
    {Reason::evicted, "evicted", true,
     "raise memory.cache or the size of a tier, or add one to use.tiers"},
    {Reason::damaged, "damaged", true, "run `reprise cache verify`, and check the disk"},
    {Reason::tier_failed, "tier_failed", true, "repair that tier, or take it out of use.tiers"},
    {Reason::other_model, "other_model", false,
     "keep a conversation to one model, use.kv and backend"},
    {Reason::compressed, "compressed", false, nullptr},
    {Reason::not_cached, "not_cached", true, "do not send \"cache\": false"},
    {Reason::served_elsewhere, "served_elsewhere", false,
     "give all replicas one tier and cache.persist_every = \"0s\", or send a conversation to one "
     "of them"},
}};

static_assert([] {
  std::size_t index = 0;
  for (const ReasonInfo& info : kReasons) {
    if (static_cast<std::size_t>(info.reason) != index++) return false;
  }
  return true;
}());

constexpr std::string_view name_of(Reason reason) {
  return kReasons[static_cast<std::size_t>(reason)].name;
}

/// Returns null for a name that this release does not know, as another server's may be.
inline const ReasonInfo* find_reason(std::string_view name) {
  const auto* const found = std::ranges::find(kReasons, name, &ReasonInfo::name);
  return found == kReasons.end() ? nullptr : found;
}

inline Miss make_miss(Reason reason, std::string detail) {
  return {std::string(name_of(reason)), std::move(detail)};
}

}  // namespace reprise::miss
