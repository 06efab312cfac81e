#include "core/lib/checkpoint/scale_tensors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/stored_types.hpp"

namespace reprise {
namespace {

using NamedTensor = TensorMap::value_type;

std::string described(const NamedTensor& named) {
  return fmt::format("{} ({} {})", quote(named.first), stored_type(named.second.type).name,
                     named.second.shape);
}

[[noreturn]] void refuse_pair(const NamedTensor& codes, const NamedTensor& scales) {
  refuse_damaged(codes.second.file->path(), fmt::format("tensor {} does not fit its scales {}",
                                                        described(codes), described(scales)));
}

[[noreturn]] void refuse_half(const NamedTensor& present, const std::string& missing) {
  refuse_damaged(present.second.file->path(),
                 fmt::format("tensor {} comes without {}", described(present), quote(missing)));
}

/// Returns null if there are none.
const NamedTensor* find_fp8_scales(const TensorMap& tensors, const std::string& name) {
  std::vector<std::string> names = {name + "_scale_inv", name + "_scale"};
  if (const std::size_t shard = name.rfind(".shard_"); shard != std::string::npos) {
    names.push_back(name.substr(0, shard) + ".weight_scale");
  }
  for (const std::string& each : names) {
    if (const auto found = tensors.find(each); found != tensors.end()) return &*found;
  }
  return nullptr;
}

StoredTensor with_fp8_scales(const NamedTensor& codes, const NamedTensor& named_scales,
                             const QuantizationConfig& config) {
  StoredTensor joined = codes.second;
  StoredTensor scales = named_scales.second;
  const std::size_t rank = joined.shape.size();
  if (rank < 2 || scales.type < 0) refuse_pair(codes, named_scales);
  // Scales by matrix or by row may be saved without their last extents of 1.
  while (scales.shape.size() > rank && scales.shape.back() == 1) scales.shape.pop_back();
  if (scales.shape.size() > rank) refuse_pair(codes, named_scales);
  scales.shape.resize(rank, 1);

  const std::uint64_t rows = joined.shape[rank - 2];
  const std::uint64_t columns = joined.shape[rank - 1];
  const std::uint64_t down = scales.shape[rank - 2];
  const std::uint64_t across = scales.shape[rank - 1];
  const bool is_single = std::ranges::all_of(scales.shape, [](auto extent) { return extent == 1; });
  if (!is_single && !std::equal(scales.shape.begin(), scales.shape.end() - 2, joined.shape.begin()))
    refuse_pair(codes, named_scales);
  // Stacked experts may have gates and ups in one matrix, and then a scale for each half.
  const bool in_halves = rank > 2 && down == 2 && rows % 2 == 0;
  if (config.block_rows != 0 && down == (rows - 1) / config.block_rows + 1 &&
      across == (columns - 1) / config.block_columns + 1) {
    joined.tile_rows = std::min(config.block_rows, rows);
    joined.tile_columns = std::min(config.block_columns, columns);
  } else if (across == 1 && (down == 1 || down == rows || in_halves)) {
    joined.tile_rows = rows / down;
    joined.tile_columns = columns;
  } else {
    refuse_pair(codes, named_scales);
  }
  joined.scales = std::make_shared<const StoredTensor>(std::move(scales));
  return joined;
}

bool is_activation_scale(std::string_view name) {
  return name.ends_with("activation_scale") || name.ends_with(".input_scale") ||
         name.ends_with(".k_scale") || name.ends_with(".v_scale");
}

}  // namespace

void join_mxfp4_scales(TensorMap& tensors) {
  constexpr std::size_t kEnding = std::string_view("_blocks").size();  // as long as "_scales"
  TensorMap joined;
  for (const NamedTensor& named : tensors) {
    const bool is_blocks = named.first.ends_with("_blocks");
    if (named.second.type != kU8 || !(is_blocks || named.first.ends_with("_scales"))) continue;
    const std::string name = named.first.substr(0, named.first.size() - kEnding);
    const std::string other = name + (is_blocks ? "_scales" : "_blocks");
    const auto found = tensors.find(other);
    if (found == tensors.end()) refuse_half(named, other);
    const NamedTensor& blocks = is_blocks ? named : *found;
    const NamedTensor& scales = is_blocks ? *found : named;
    std::vector<std::uint64_t> shape = scales.second.shape;
    shape.push_back(stored_type(kFp4Pairs).block_bytes);
    if (found->second.type != kU8 || shape.size() < 3 || blocks.second.shape != shape)
      refuse_pair(blocks, scales);
    const std::uint64_t block_values = stored_type(kFp4Pairs).block_values;
    shape.pop_back();
    shape.back() *= block_values;
    joined[name] = {.type = kFp4Pairs,
                    .shape = shape,
                    .file = blocks.second.file,
                    .offset = blocks.second.offset,
                    .scales = std::make_shared<const StoredTensor>(scales.second),
                    .tile_rows = 1,
                    .tile_columns = block_values};
  }
  for (const NamedTensor& named : joined) {
    tensors.erase(named.first + "_blocks");
    tensors.erase(named.first + "_scales");
    add_tensor(tensors, named.first, named.second);
  }
}

void join_fp8_scales(TensorMap& tensors, const QuantizationConfig& config) {
  std::set<std::string> taken;
  for (NamedTensor& named : tensors) {
    const bool is_fp8 = named.second.type == kFp8;
    if ((!is_fp8 && !config.is_fp8) || taken.contains(named.first)) continue;
    const NamedTensor* scales = find_fp8_scales(tensors, named.first);
    if (scales == nullptr && is_fp8) refuse_half(named, named.first + "_scale_inv");
    if (scales == nullptr) continue;
    // Nothing tells whether such floats have been multiplied by their scales already.
    if (!is_fp8) refuse_pair(named, *scales);
    named.second = with_fp8_scales(named, *scales, config);
    taken.insert(scales->first);
  }
  std::erase_if(tensors, [&](const NamedTensor& named) {
    return taken.contains(named.first) || (config.is_fp8 && is_activation_scale(named.first));
  });
}

}  // namespace reprise
