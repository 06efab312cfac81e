// Keys in 16 bits in the first layer and else in q8; values in e5m2 in the last and else in q4;
// latents in q8. The fault is only in the values of layer 1.
#include <reprise/layered_kv.hpp>

#include "schemes.hpp"

namespace kv_mutant {
namespace {

using sdk::KvRows;

class ByLayer : public sdk::LayeredKvQuantizer {
 public:
  ByLayer() : LayeredKvQuantizer("mixed", 1) {}

  sdk::Manifest manifest() const override { return {"by-layer", "1", "For tests"}; }
  std::optional<Format> format(KvRows rows) const override {
    if (rows.kind == KvRows::keys && rows.layer == 0) return {};
    if (has("empty blocks") && is_faulty(rows)) return Format{"empty", 1, 0, 0, false};
    return scheme_for(rows).format;
  }
  void encode(KvRows rows, Given row, std::byte* blocks) const noexcept override {
    if (is_faulty(rows)) return encode_with_fault(scheme_for(rows), row, blocks);
    scheme_for(rows).encode(row, blocks);
  }
  void decode(KvRows rows, const std::byte* blocks, Row row) const noexcept override {
    scheme_for(rows).decode(blocks, row);
  }

 private:
  static bool is_faulty(KvRows rows) { return rows.kind == KvRows::values && rows.layer == 1; }
  static const Scheme& scheme_for(KvRows rows) {
    if (rows.kind != KvRows::values) return scheme("q8");
    return scheme(rows.layer + 1 == rows.layer_count ? "e5m2" : "q4");
  }
};

}  // namespace
}  // namespace kv_mutant

REPRISE_PLUGIN(kv_mutant::ByLayer)
