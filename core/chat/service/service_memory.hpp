// The memory plan of a whole service: the model, its tiers, and what the server itself takes.
#pragma once

#include <memory>
#include <reprise/policy.hpp>

#include "core/chat/service/room.hpp"
#include "core/engine/memory/ledger.hpp"
#include "core/engine/memory/plan.hpp"
#include "core/engine/store/store.hpp"

namespace reprise {

class Engine;
struct Capacity;
struct Settings;
struct Runtime;
struct StoreOptions;

/// The ledger's payer of bodies, parsed requests and rendered prompts.
inline constexpr const char* kRequestsPayer = "requests in flight";

struct ServiceMemory {
  std::shared_ptr<Ledger> ledger;
  MemoryNeeds needs;  ///< What was planned for, without `scratch_bytes`.
  MemoryPlan plan;
  std::uint64_t history_bytes = 0;   ///< For the prompt builders.
  std::uint64_t response_bytes = 0;  ///< For stored responses.
  std::vector<TierStatus> tiers;     ///< As the plan found them.
  /// Room for the engine to decode a picture of any request that it was given.
  std::shared_ptr<SharedCharge> decoding = std::make_shared<SharedCharge>();
};

/// Adds the server's own consumers to `needs`, opens the tiers, plans around what they take, and
/// logs the plan. Call it once all plugins that need memory are among the consumers, with what the
/// ledger has charged them, and before any is allocated. `memory` must have its ledger. Returns the
/// store, or null if there are no tiers. With a null `policy` the tiers are only asked for their
/// sizes, and there is no store. Throws Error.
std::unique_ptr<Store> plan_service_memory(Runtime& runtime, MemoryNeeds needs,
                                           const sdk::Rules* policy, ServiceMemory& memory);

/// The needs of a model and its plugins, with what plan_service_memory adds to them before it opens
/// the tiers.
MemoryNeeds service_needs(MemoryNeeds needs, const Settings& settings);

/// What a model is given by a server whose models come and go. The server has set aside the memory
/// of the store and of the stored responses, which outlast the model.
struct Tenancy {
  Room share;                     ///< It takes the place of memory.limit and the devices' sizes.
  std::shared_ptr<Store> store;   ///< Null without tiers.
  std::uint64_t queue_bytes = 0;  ///< For the store's writes, with kRecordSlack; 0 without tiers.
  std::uint64_t response_bytes = 0;
};

/// Lowers the limits of `needs` to a share.
void limit_to(const Room& share, MemoryNeeds& needs);

/// The needs of a model and its plugins, with what a tenant adds to them. It uses no store.
MemoryNeeds tenant_needs(MemoryNeeds needs, const Tenancy& tenancy);

/// Does for a tenant what plan_service_memory does.
void plan_tenant_memory(MemoryNeeds needs, const Tenancy& tenancy, ServiceMemory& memory);

/// Throws Error for a memory.limit over the machine's memory, and warns of one near it.
void check_limit(const Settings& settings);

/// What is kept of transcripts within a limit, and as much of stored responses.
std::uint64_t history_share(std::uint64_t limit);

/// The largest page or resume point that a model gives a tier.
std::uint64_t largest_blob(const MemoryNeeds& needs);

/// The sizes that the tiers would have. Opening the store would trim what they hold to those.
std::vector<TierStatus> survey_tiers(Runtime& runtime, const StoreOptions& options);

/// What the tiers in memory take of memory.limit.
std::uint64_t bytes_in_memory(std::span<const TierStatus> tiers);

/// Lets requests borrow the engine's pool, if its backend can lend it, until the result ends.
std::shared_ptr<void> lend_pool(const Capacity& capacity, Engine& engine,
                                const std::shared_ptr<Ledger>& ledger);

}  // namespace reprise
