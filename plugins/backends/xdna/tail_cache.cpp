#include "tail_cache.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <tuple>

namespace reprise::xdna {

std::shared_ptr<TailCache> TailCache::open(const Settings& settings, const KernelFile& file) {
  static std::map<std::tuple<std::string, std::uint32_t, std::string>, std::weak_ptr<TailCache>>
      all;
  auto& known = all[{settings.driver, settings.device, file.xclbin.string()}];
  auto cache = known.lock();
  if (!cache)
    known = cache = std::make_shared<TailCache>(Device(settings.driver, settings.device), file);
  return cache;
}

TailCache::Digest TailCache::digest_of(const sdk::Tensor& matrix) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  const std::uint64_t form[] = {static_cast<std::uint64_t>(matrix.type().type), matrix.columns()};
  XXH3_128bits_update(&state, form, sizeof form);
  constexpr std::uint64_t kRowsAtOnce = 64;
  std::vector<std::byte> rows(kRowsAtOnce * matrix.row_bytes());
  for (std::uint64_t first = 0; first < matrix.rows(); first += kRowsAtOnce) {
    const std::uint64_t count = std::min(kRowsAtOnce, matrix.rows() - first);
    matrix.read(first, count, rows.data());
    XXH3_128bits_update(&state, rows.data(), count * matrix.row_bytes());
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {hash.high64, hash.low64};
}

std::shared_ptr<const PackedMatrix> TailCache::get(const sdk::Offer& offer, Counts& counts) {
  auto& known = matrices_[digest_of(offer.node.weights[0])];
  if (auto held = known.lock()) return held;
  const Tiling tiling(offer.node.weights[0], kernel_.shape());
  const auto packed = std::make_shared<PackedMatrix>(tiling.output_tiles);
  for (std::size_t i = 0; i < tiling.output_tiles; ++i) {
    pack_strip(kernel_, tiling, offer.read_matrix, i, (*packed)[i], counts);
  }
  known = packed;
  return packed;
}

}  // namespace reprise::xdna
