#include <reprise/kv.h>

#include <numeric>
#include <random>
#include <reprise/quantize.hpp>

#include "core/cli/check/trial.hpp"

namespace reprise::check {
namespace {

/// Two bits a value would stay within this.
constexpr double kRowError = 0.5;

class Codec {
 public:
  explicit Codec(const Subject& subject)
      : table(*subject.handle<reprise_kv_quantizer>(REPRISE_KV_INTERFACE).table),
        width(std::lcm(table.block_values, 128U)) {}

  Floats random_row(unsigned seed, float size = 1) const {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal(0, size);
    Floats row(width);
    for (float& value : row) value = normal(random);
    return row;
  }

  /// Into room that holds `filler`, and is aligned to only two bytes.
  std::vector<std::byte> encode(const Floats& row, std::byte filler = {}) const {
    const std::size_t size = width / table.block_values * table.block_bytes;
    std::vector room(size + 66, filler);
    table.encode(&table, row.data(), width, &room[2]);
    require(std::count(room.begin() + 2 + size, room.end(), filler) == 64 && room[1] == filler,
            "`encode` wrote outside its blocks");
    return {room.begin() + 2, room.begin() + 2 + size};
  }

  Floats decode(const std::vector<std::byte>& blocks) const {
    Floats row(width + 1, NAN);
    table.decode(&table, blocks.data(), width, row.data());
    require(std::isnan(row.back()), "`decode` wrote past its row");
    row.pop_back();
    return row;
  }

  const reprise_kv_quantizer& table;
  const std::uint32_t width;
};

void round_trip(const Codec& it) {
  for (const float size : {0.05F, 1.0F, 30.0F}) {
    const Floats row = it.random_row(1, size);
    require_close(it.decode(it.encode(row)), row, it.width, kRowError,
                  "values near " + std::to_string(size));
  }
  for (const float value : it.decode(it.encode(Floats(it.width)))) {
    require(std::abs(value) < 1e-3F, "a row of zeros came back as " + std::to_string(value));
  }
}

void depends_on_the_row_alone(const Codec& it) {
  const Floats row = it.random_row(1);
  const auto first = it.encode(row);
  require(it.encode(row, std::byte{0xFF}) == first,
          "`encode` leaves bytes as they were, or has a memory");
  on_threads([&](unsigned thread) {
    for (int i = 0; i < 200; ++i) {
      it.encode(it.random_row(thread + 2));
      require(it.encode(row) == first, "the bytes depend on other calls");
    }
  });
}

void is_in_its_layout(const Codec& it) {
  const std::string_view layout = it.table.layout;
  if (layout != REPRISE_KV_LAYOUT_Q8_0 && layout != REPRISE_KV_LAYOUT_Q4_0) {
    throw Skipped("its layout is its own");
  }
  const bool is_q8 = layout == REPRISE_KV_LAYOUT_Q8_0;
  require(it.table.block_values == 32 && it.table.block_bytes == (is_q8 ? 34 : 18),
          "its blocks have another size");
  const auto blocks = it.encode(it.random_row(1));
  Floats read(it.width);
  (is_q8 ? sdk::decode_q8 : sdk::decode_q4)(blocks.data(), read);
  require_close(read, it.decode(blocks), it.width, 1e-6, "as a backend reads the blocks");
}

}  // namespace

Rules kv_rules(const Subject& subject) {
  return {
      {"a row comes back close to what it was", [&] { round_trip(Codec(subject)); }},
      {"the bytes depend on the row alone", [&] { depends_on_the_row_alone(Codec(subject)); }},
      {"a layout of GGUF's is that layout", [&] { is_in_its_layout(Codec(subject)); }},
  };
}

}  // namespace reprise::check
