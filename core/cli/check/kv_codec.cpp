#include "core/cli/check/kv_codec.hpp"

#include <numeric>
#include <reprise/quantize.hpp>

#include "core/cli/check/rules.hpp"
#include "sdk/reference/head_codec.hpp"

namespace reprise::check::kv {
namespace {

/// A plain search for the scale is a tenth worse than the SDK's.
constexpr double kOverDeclared = 1.3;
/// No more is asked of the smallest values than an f16's range can give.
constexpr double kLeastStep = 0x1p-15;

}  // namespace

std::string name_of(const reprise_kv_rows& rows) {
  const char* kind = rows.kind == REPRISE_KV_KEYS     ? "keys"
                     : rows.kind == REPRISE_KV_VALUES ? "values"
                                                      : "latents";
  return kind + (" of layer " + std::to_string(rows.layer));
}

double sum_of_squares(const Row& row) { return squared_distance(row, Row(row.size())); }

double squared_distance(const Row& a, const Row& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                            [](double x, double y) { return (x - y) * (x - y); });
}

Codec::Codec(const reprise_kv_quantizer& table, std::string name)
    : table_(table), name_(std::move(name)) {
  const std::string_view layout = table.layout;
  if (layout != REPRISE_KV_LAYOUT_Q8_0 && layout != REPRISE_KV_LAYOUT_Q4_0) return;
  const bool is_q8 = layout == REPRISE_KV_LAYOUT_Q8_0;
  require(table.block_values == 32 && table.block_bytes == (is_q8 ? 34 : 18),
          place("its blocks have another size than those of " + std::string(layout)));
  declared_encode_ = is_q8 ? sdk::encode_q8 : sdk::encode_q4;
  declared_decode_ = is_q8 ? sdk::decode_q8 : sdk::decode_q4;
}

std::string Codec::place(const std::string& what) const {
  return name_.empty() ? what : name_ + ": " + what;
}

std::vector<std::byte> Codec::encode(const Row& row, std::byte filler) const {
  const auto size =
      static_cast<std::ptrdiff_t>(row.size() / table_.block_values) * table_.block_bytes;
  std::vector room(size + 66, filler);
  table_.encode(&table_, row.data(), row.size(), &room[2]);
  if (std::count(room.begin() + 2 + size, room.end(), filler) != 64 || room[1] != filler)
    throw Error(place("`encode` wrote outside its blocks"));
  return {room.begin() + 2, room.begin() + 2 + size};
}

Row Codec::decode(const std::vector<std::byte>& blocks) const {
  Row row(blocks.size() / table_.block_bytes * table_.block_values + 1, NAN);
  table_.decode(&table_, blocks.data(), row.size() - 1, row.data());
  if (!std::isnan(row.back())) throw Error(place("`decode` wrote past its row"));
  row.pop_back();
  return row;
}

Row Codec::read_as_declared(const std::vector<std::byte>& blocks) const {
  if (declared_decode_ == nullptr) return {};
  Row row(blocks.size() / table_.block_bytes * table_.block_values);
  declared_decode_(blocks.data(), row);
  return row;
}

Row Codec::rotated(Row row) const {
  HeadCodec(&table_, row.size()).rotate(row);
  return row;
}

double Codec::allowed_squares(const Row& row) const {
  const double least = std::pow(kLeastStep / 2, 2) * static_cast<double>(row.size());
  if (declared_encode_ != nullptr) {
    std::vector<std::byte> blocks(row.size() / table_.block_values * table_.block_bytes);
    declared_encode_(row, blocks.data());
    return least + kOverDeclared * kOverDeclared * squared_distance(read_as_declared(blocks), row);
  }
  const double values = table_.block_values;
  const double bits = 8 * table_.block_bytes / values;
  const int fraction_bits = static_cast<int>(std::clamp(bits - 6, 2.0, 6.0));
  const double integer_bits = std::max(1.0, std::floor(bits - 16 / values));
  const bool may_be_integers = bits < 8 || values >= 16;
  double as_floats = 0;
  double as_integers = 0;
  for (std::size_t first = 0; first < row.size(); first += table_.block_values) {
    float peak = 0;
    for (const float value : std::span(row).subspan(first, table_.block_values)) {
      peak = std::max(peak, std::abs(value));
      if (value != 0) as_floats += std::ldexp(1.0, 2 * (std::ilogb(value) - fraction_bits - 1));
    }
    if (may_be_integers) as_integers += values * std::pow(peak / (std::exp2(integer_bits) - 1), 2);
  }
  // Even signs alone do better than this.
  return least + std::min(std::max(as_floats, as_integers), 0.64 * sum_of_squares(row));
}

void Codec::require_round_trips(std::span<const Row> rows, const std::string& what,
                                double most) const {
  double errors = 0;
  double bounds = 0;
  double worst = 0;
  for (const Row& given : rows) {
    const Row row = rotated(given);
    const double error = squared_distance(decode(encode(row)), row);
    const double allowed = allowed_squares(row);
    // Each row counts alike, but for those that are next to nothing.
    const double size = std::max(sum_of_squares(row), 1e-6 * static_cast<double>(row.size()));
    errors += error / size;
    bounds += allowed / size;
    worst = std::max(worst, error / allowed);
  }
  const auto count = static_cast<double>(rows.size());
  require_within("error", std::sqrt(errors / count), std::min(std::sqrt(bounds / count), most),
                 place(what));
  require_within("worst row over its share", std::sqrt(worst), 3, place(what));
}

}  // namespace reprise::check::kv
