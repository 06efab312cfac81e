// For a backend or a host: which quantizer holds which rows. kv.h has the contract.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <utility>

#include "error.hpp"
#include "kv.h"
#include "ops.hpp"

namespace reprise::sdk {

inline bool is_layered(const reprise_kv_quantizer* kv) {
  return kv != nullptr && read_sized(kv).choose != nullptr;
}

/// Whether a table has all that kv.h asks of a layered quantizer, or else of a plain one.
inline bool is_whole(const reprise_kv_quantizer* kv) {
  const reprise_kv_quantizer it = read_sized(kv);
  if (it.layout == nullptr) return false;
  if (it.choose != nullptr) return true;
  return it.encode != nullptr && it.decode != nullptr && it.block_values > 0 && it.block_bytes > 0;
}

/// Throws Failure for a layered quantizer, unless the backend that is to hold it takes those.
inline void require_held(const reprise_kv_quantizer* kv, bool takes_layered) {
  if (takes_layered || !is_layered(kv)) return;
  throw Failure("it holds all keys and values alike, and use.kv does not", REPRISE_UNSUPPORTED);
}

/// Returns the quantizer that `kv` has for some rows, which is not a layered one; or null for 16
/// bits, as when `kv` is null. Throws Failure if it refuses them, or answers with a broken table.
inline const reprise_kv_quantizer* quantizer_for(const reprise_kv_quantizer* kv,
                                                 const reprise_kv_rows& rows) {
  if (!is_layered(kv)) return kv;
  const reprise_kv_quantizer* chosen = nullptr;
  checked(kv->choose, kv, &rows, &chosen);
  if (chosen != nullptr && (is_layered(chosen) || !is_whole(chosen))) {
    throw Failure("the quantizer in use.kv chose a table that is not whole and plain for layer " +
                  std::to_string(rows.layer));
  }
  return chosen;
}

/// Describes the keys of an attention node, or else its values. Latent ones are the same rows.
inline reprise_kv_rows kv_rows_of(const Graph& graph, Value attention, bool values) {
  const Node& owner = graph.nodes[kv_owner(graph, attention)];
  const std::int32_t kind = owner.op == "latent_attention" ? REPRISE_KV_LATENTS
                            : values                       ? REPRISE_KV_VALUES
                                                           : REPRISE_KV_KEYS;
  const std::int32_t last = std::ranges::max_element(graph.nodes, {}, &Node::layer)->layer;
  return {sizeof(reprise_kv_rows), kind, owner.layer, static_cast<std::uint64_t>(last + 1)};
}

/// Null is 16 bits.
struct KvQuantizers {
  const reprise_kv_quantizer* keys = nullptr;
  const reprise_kv_quantizer* values = nullptr;
};

/// Returns what holds the keys and the values of an attention node, given the limits' `kv`. For
/// latent attention the two are one. Throws as `quantizer_for` does.
inline KvQuantizers quantizers_for(const reprise_kv_quantizer* kv, const Graph& graph,
                                   Value attention) {
  if (kv == nullptr) return {};
  return {quantizer_for(kv, kv_rows_of(graph, attention, false)),
          quantizer_for(kv, kv_rows_of(graph, attention, true))};
}

/// A layered quantizer that leaves keys to one quantizer and values to another, as use.kv = "q8/q4"
/// does. It refuses latents, since one of the two would have no effect.
class KvPair {
 public:
  /// `layout` must differ whenever the bytes of either would.
  KvPair(KvQuantizers parts, std::string layout)
      : parts_(parts),
        layout_(std::move(layout)),
        table_{
            .size = sizeof table_, .context = this, .layout = layout_.c_str(), .choose = choose} {}
  KvPair(const KvPair&) = delete;
  KvPair& operator=(const KvPair&) = delete;

  const reprise_kv_quantizer* table() const { return &table_; }

 private:
  static reprise_status choose(const reprise_kv_quantizer* table, const reprise_kv_rows* given,
                               const reprise_kv_quantizer** chosen, reprise_error* error) {
    return guarded(error, [&] {
      const KvQuantizers& parts = static_cast<const KvPair*>(table->context)->parts_;
      const reprise_kv_rows rows = read_sized(given);
      if (rows.kind == REPRISE_KV_LATENTS) {
        throw Failure("its keys are also its values, so use.kv must be one name and not two",
                      REPRISE_UNSUPPORTED);
      }
      *chosen = quantizer_for(rows.kind == REPRISE_KV_KEYS ? parts.keys : parts.values, rows);
    });
  }

  KvQuantizers parts_;
  std::string layout_;
  reprise_kv_quantizer table_;
};

/// Returns the table of such a pair that is valid until the process ends, as the limits' `kv` must
/// be. Any thread may call it, and gets the same table for the same arguments.
inline const reprise_kv_quantizer* lasting_pair(KvQuantizers parts, const std::string& layout) {
  static std::mutex mutex;
  static auto& all = *new std::map<std::tuple<const void*, const void*, std::string>, KvPair>;
  const std::lock_guard lock(mutex);
  return all.try_emplace({parts.keys, parts.values, layout}, parts, layout).first->second.table();
}

}  // namespace reprise::sdk
