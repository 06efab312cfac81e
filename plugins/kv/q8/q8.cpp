#include <reprise/kv.hpp>
#include <reprise/quantize.hpp>

namespace {

using namespace reprise::sdk;

class Q8 : public KvQuantizer {
 public:
  Q8()
      : KvQuantizer({.layout = REPRISE_KV_LAYOUT_Q8_0,
                     .revision = 1,
                     .block_values = 32,
                     .block_bytes = 34,
                     .rotate = true}) {}

  Manifest manifest() const override {
    return {"q8", REPRISE_VERSION, "Keys and values in 8.5 bits each"};
  }

  void encode(std::span<const float> row, std::byte* blocks) const noexcept override {
    encode_q8(row, blocks);
  }
  void decode(const std::byte* blocks, std::span<float> row) const noexcept override {
    decode_q8(blocks, row);
  }
};

}  // namespace

REPRISE_PLUGIN(Q8)
