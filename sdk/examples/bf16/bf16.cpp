// A KV quantizer that keeps the upper half of each float.
#include <cstring>
#include <reprise/half.hpp>
#include <reprise/kv.hpp>

using namespace reprise::sdk;

class Bf16 : public KvQuantizer {
 public:
  Bf16()
      : KvQuantizer({.layout = "bf16",
                     .revision = 1,
                     .block_values = 1,
                     .block_bytes = 2,
                     .rotate = false}) {}

  Manifest manifest() const override { return {"bf16", "1.0", "Keys and values as bfloat16"}; }

  void encode(std::span<const float> row, std::byte* blocks) const noexcept override {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const auto upper = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(row[i]) >> 16);
      std::memcpy(blocks + 2 * i, &upper, 2);
    }
  }

  void decode(const std::byte* blocks, std::span<float> row) const noexcept override {
    for (std::size_t i = 0; i < row.size(); ++i) {
      std::uint16_t upper = 0;
      std::memcpy(&upper, blocks + 2 * i, 2);
      row[i] = from_bf16(upper);
    }
  }
};

REPRISE_PLUGIN(Bf16)
