// Divides the memory limit. It is a pure function, so it can be asked about any model and machine.
//
// Fixed parts come first: weights, scratch, the consumers, a margin and the store's buffers. Then
// one request of the full context, and a hybrid model's first resume points. memory.live,
// memory.cache and the tiers in memory share the rest in proportion, where they are "auto". A
// hybrid model's memory.cache is divided between tokens and resume points as one full conversation
// is. The windows of running requests are a fixed part, and those that are kept are memory.cache's.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/memory/account.hpp"

namespace reprise {

/// Nobody asks for room before putting a record, so records may pass the write queue's limit by
/// this much. The plan sets it aside.
inline constexpr std::uint64_t kRecordSlack = 4 << 20;

/// An automatic context shorter than this would serve nobody.
inline constexpr std::uint32_t kShortestContext = 512;

/// Whatever takes memory beside the served model and its cache: a drafter, a scorer, requests.
struct Consumer {
  std::string name;  ///< As the sum shows it.
  std::uint64_t fixed_bytes = 0;
  std::uint64_t token_bytes = 0;    ///< For each token of the pool.
  std::uint64_t slot_bytes = 0;     ///< For each of server.slots.
  std::uint64_t point_bytes = 0;    ///< For each kept resume point; these are in the host's memory.
  std::uint64_t context_bytes = 0;  ///< For each token of one request's context.
  std::string device;               ///< One of MemoryNeeds::devices; any other name is the host.
  std::string payer;                ///< See Term. For a plugin that loads models, its name.
};

struct MemoryNeeds {
  std::uint64_t limit = 0;
  std::uint64_t weight_bytes = 0;
  /// For a context. The plan holds the answer for the very context that it chooses.
  std::function<std::uint64_t(std::uint32_t context)> scratch_bytes;
  std::uint64_t token_bytes = 0;
  std::uint32_t token_grain = 1;
  std::uint64_t state_bytes = 0;  ///< One recurrent state; 0 unless the model is hybrid.
  std::uint64_t point_bytes = 0;  ///< One that is kept, with the KV after its last whole page.
  std::uint32_t trained_context = 0;
  std::optional<std::uint32_t> context;  ///< Empty: the trained length, or what fits.
  std::uint32_t slots = 1;
  std::optional<std::uint64_t> live;   ///< memory.live; empty for "auto".
  std::optional<std::uint64_t> cache;  ///< memory.cache; empty for "auto".

  /// The largest page or resume point that a tier is given; 0 without tiers.
  std::uint64_t largest_blob = 0;
  std::uint64_t page_bytes = 0;     ///< The size of one page in a tier.
  std::uint64_t summary_bytes = 0;  ///< What the cache may keep of recent turns' records.
  /// What the tiers in memory take. Empty until they are open: the plan then offers them a share.
  std::optional<std::uint64_t> tier_bytes = 0;

  std::vector<Consumer> consumers;
  std::vector<Device> devices;
  std::string device;  ///< That holds the weights, the scratch and the pool; empty for the host.
  /// An automatic memory.cache takes neither the pool nor its windows beyond this.
  std::uint64_t soft_pool_bytes = UINT64_MAX;
  /// What was given may pass `limit`, though never a device's memory.
  bool allow_over_limit = false;

  /// These four are 0 unless windows are kept apart, which `token_bytes` then leaves out.
  std::uint32_t window = 0;
  std::uint64_t window_token_bytes = 0;
  std::uint64_t window_room = 0;  ///< The tokens that one sequence's window takes, in whole grains.
  std::uint32_t step_tokens = 0;

  /// What a server of several models has set aside already for the write queue of their store.
  std::uint64_t shared_queue_bytes = 0;
  bool is_share = false;  ///< As in Account.

  /// A kept resume point, with what the consumers add to it.
  std::uint64_t whole_point_bytes() const;
};

struct MemoryPlan {
  std::uint32_t context = 0;
  /// One conversation of the full context, with the resume points that make its edits cheap.
  std::uint64_t conversation_bytes = 0;

  std::uint64_t scratch_bytes = 0;
  std::uint64_t margin = 0;       ///< For the program itself, its threads and its allocator.
  std::uint64_t queue_bytes = 0;  ///< Blobs that wait to be written.
  /// The pages that one restoring request may have fetched and not yet taken: two at least.
  std::uint64_t read_ahead_bytes = 0;
  std::uint64_t summary_bytes = 0;
  std::uint64_t tier_bytes = 0;
  std::uint64_t live_tokens = 0;   ///< memory.live: a full context at least.
  std::uint64_t cache_tokens = 0;  ///< memory.cache's part of the pool.
  std::uint64_t cache_states = 0;  ///< Its other part: resume points in host memory.
  /// The most that finished conversations keep. Unless memory.cache is given, they may fill what
  /// running requests leave free.
  std::uint64_t resident_tokens = 0;
  std::uint64_t live_window_tokens = 0;   ///< A window for each slot, and a step.
  std::uint64_t cache_window_tokens = 0;  ///< memory.cache's windows.
  /// The conversation of `conversation_bytes` in a tier, which has all its window pages.
  std::uint64_t stored_bytes = 0;

  std::uint64_t window_tokens() const { return live_window_tokens + cache_window_tokens; }
  std::uint64_t pool_tokens() const { return live_tokens + cache_tokens; }
  /// How many of the full context the pool holds at once.
  std::uint64_t full_conversations() const { return pool_tokens() / context; }
};

/// One request of the full context comes first, and a hybrid model's first resume points; the parts
/// that are "auto" share the rest. Throws Error, with the sum and the ways out, if the given sizes
/// or a single request do not fit.
MemoryPlan plan_memory(const MemoryNeeds& needs);

/// The smallest plan that serves `context`, whether or not it fits.
MemoryPlan least_plan(const MemoryNeeds& needs, std::uint32_t context);

/// What may wait to be written to the tiers, not counting kRecordSlack.
std::uint64_t write_queue_bytes(std::uint64_t limit, std::uint64_t largest_blob);

/// All that the plan sets aside.
std::vector<Term> plan_terms(const MemoryNeeds& needs, const MemoryPlan& plan);

/// The host's first, then each device's.
std::vector<Account> plan_accounts(const MemoryNeeds& needs, const MemoryPlan& plan);

}  // namespace reprise
