#include <reprise/kv.hpp>
#include <reprise/quantize.hpp>

namespace {

using namespace reprise::sdk;

class Q4 : public KvQuantizer {
 public:
  Q4()
      : KvQuantizer({.layout = REPRISE_KV_LAYOUT_Q4_0,
                     .revision = 1,
                     .block_values = 32,
                     .block_bytes = 18,
                     .rotate = true}) {}

  Manifest manifest() const override {
    return {"q4", REPRISE_VERSION, "Keys and values in 4.5 bits each"};
  }

  void encode(std::span<const float> row, std::byte* blocks) const noexcept override {
    encode_q4(row, blocks);
  }
  void decode(const std::byte* blocks, std::span<float> row) const noexcept override {
    decode_q4(blocks, row);
  }
};

}  // namespace

REPRISE_PLUGIN(Q4)
