// The memory plan of a whole service: the model, its tiers, and what the server itself takes.
#pragma once

#include <memory>

#include "core/engine/memory/ledger.hpp"
#include "core/engine/memory/plan.hpp"
#include "core/engine/store/store.hpp"

namespace reprise {

class Engine;
class Policy;
struct Capacity;
struct Runtime;

/// The ledger's payer of bodies, parsed requests and rendered prompts.
inline constexpr const char* kRequestsPayer = "requests in flight";

struct ServiceMemory {
  std::shared_ptr<Ledger> ledger;
  MemoryNeeds needs;  ///< What was planned for, without `scratch_bytes`.
  MemoryPlan plan;
  std::uint64_t history_bytes = 0;  ///< For the prompt builders; as much for stored responses.
  std::vector<TierStatus> tiers;    ///< As the plan found them.
  /// Room for the engine to decode a picture of any request that it was given.
  std::shared_ptr<SharedCharge> decoding = std::make_shared<SharedCharge>();
};

/// Adds the server's own consumers to `needs`, opens the tiers, plans around what they take, and
/// logs the plan. Call it once all plugins that need memory are among the consumers, and before any
/// is allocated. `memory` must have its ledger. Returns the store, or null if there are no tiers.
/// With a null `policy` the tiers are only asked for their sizes, and there is no store. Throws
/// Error.
std::unique_ptr<Store> plan_service_memory(Runtime& runtime, MemoryNeeds needs,
                                           const Policy* policy, ServiceMemory& memory);

/// Lets requests borrow the engine's pool, if its backend can lend it, until the result ends.
std::shared_ptr<void> lend_pool(const Capacity& capacity, Engine& engine,
                                const std::shared_ptr<Ledger>& ledger);

}  // namespace reprise
