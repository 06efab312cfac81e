#include "core/cli/cache_maintenance.hpp"

#include <algorithm>
#include <cmath>

#include "core/engine/store/blob.hpp"
#include "core/engine/store/index.hpp"
#include "core/engine/store/tiered_store.hpp"

namespace reprise {
namespace {

using store::Reading;
using State = SurveyedBlob::State;
using Blobs = std::vector<SurveyedBlob>;

/// Empty if the blob has gone since it was listed.
std::optional<SurveyedBlob> examine(Tier& tier, const Tier::Listed& listed, Depth depth) {
  SurveyedBlob blob{State::sound, {listed.key}, listed.bytes, listed.last_used};
  try {
    const auto read = depth == Depth::headers ? store::read_header : store::read_blob;
    const Reading reading = read(tier, listed.key);
    if (reading.state == Reading::State::absent) return {};
    if (reading.state == Reading::State::sound) blob.info = reading.blob.info;
    if (reading.state == Reading::State::damaged) blob.state = State::damaged;
    if (reading.state == Reading::State::newer_format) blob.state = State::newer_format;
    blob.fault = reading.damage;
  } catch (const Error& error) {
    blob.state = State::unreadable;
    blob.fault = error.what();
  }
  return blob;
}

void mark_orphans(Tier& tier, Blobs& blobs) {
  KeyMap<std::vector<SurveyedBlob*>> children;
  KeyMap<State> states;
  for (SurveyedBlob& blob : blobs) {
    states[blob.info.key] = blob.state;
    if (blob.info.parent) children[*blob.info.parent].push_back(&blob);
  }
  std::vector<Key> lost;
  for (const auto& [parent, unused] : children) {
    // A listing can miss a parent that a server wrote meanwhile, and still find its child.
    const auto state = states.find(parent);
    if (state != states.end() ? state->second == State::damaged : !tier.contains({&parent, 1})[0]) {
      lost.push_back(parent);
    }
  }
  while (!lost.empty()) {
    const auto family = children.extract(lost.back());
    lost.pop_back();
    if (!family) continue;
    for (SurveyedBlob* child : family.mapped()) {
      child->state = State::orphaned;
      lost.push_back(child->info.key);
    }
  }
}

/// Children before their parents, so that an interrupted prune leaves no orphans.
std::vector<Key> select(const Tier::Traits& tier, Blobs blobs, const sdk::Rules& policy,
                        const PruneRules& rules) {
  const std::uint64_t capacity = rules.max_bytes.value_or(tier.capacity);
  store::Index index(policy, {tier.name, tier.place, tier.durable, tier.in_memory, capacity});
  std::ranges::stable_sort(blobs, {}, &SurveyedBlob::last_used);
  for (const SurveyedBlob& blob : blobs) {
    if (blob.state != State::sound || !rules.covers(blob.info)) continue;
    index.insert({blob.info, blob.bytes, blob.last_used, blob.last_used, 0, true});
  }
  std::vector<Key> selected =
      index.unused_since(rules.all ? HUGE_VAL : rules.unused_since.value_or(-HUGE_VAL));
  for (const Key& key : selected) index.erase(key);
  while (const std::optional<Key> victim =
             index.next_victim(rules.max_bytes.value_or(UINT64_MAX), seconds_since_1970())) {
    selected.push_back(*victim);
    index.erase(*victim);
  }
  return selected;
}

void count(Pruned::Tally& tally, std::uint64_t bytes) {
  ++tally.blobs;
  tally.bytes += bytes;
}

}  // namespace

Blobs survey(Tier& tier, Depth depth) {
  Blobs blobs;
  for (const Tier::Listed& listed : tier.list()) {
    if (auto blob = examine(tier, listed, depth)) blobs.push_back(std::move(*blob));
  }
  mark_orphans(tier, blobs);
  return blobs;
}

Pruned prune(Tier& tier, const sdk::Rules& policy, const PruneRules& rules) {
  const Blobs blobs =
      survey(tier, rules.all && !rules.model && !rules.owner ? Depth::headers : Depth::payloads);
  Pruned pruned;
  KeyMap<std::uint64_t> left;
  for (const SurveyedBlob& blob : blobs) {
    if (blob.state == State::damaged || blob.state == State::orphaned) {
      tier.remove(blob.info.key);
      count(blob.state == State::damaged ? pruned.damaged : pruned.orphaned, blob.bytes);
    } else {
      left[blob.info.key] = blob.bytes;
    }
  }
  for (const Key& key : select(tier.traits(), blobs, policy, rules)) {
    tier.remove(key);
    count(pruned.selected, left.at(key));
    left.erase(key);
  }
  for (const auto& [key, bytes] : left) count(pruned.left, bytes);
  return pruned;
}

}  // namespace reprise
