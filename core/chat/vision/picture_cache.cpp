#include "core/chat/vision/picture_cache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "core/lib/base/base64.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::vision {
namespace {

/// Other requests hold most of their memory only while they are parsed, so a short wait is enough.
constexpr std::chrono::seconds kPixelMemoryTimeout(5);

}  // namespace

std::shared_ptr<const Picture> PictureCache::read(std::string_view base64, std::string_view where,
                                                  const Partition& partition) {
  try {
    const auto [key, width, height] = find_or_decode(base64, partition);
    Picture picture{key, width, height, model_.placeholder};
    add_tokens(picture);
    picture.file = base64;
    return std::make_shared<const Picture>(std::move(picture));
  } catch (const OverLimit&) {
    throw;  // It is not the picture's fault.
  } catch (const Error& error) {
    refuse(where, error.what());
  }
}

PictureCache::Decoded PictureCache::find_or_decode(std::string_view base64,
                                                   const Partition& partition) {
  const Key file = partition.scoped(KeyBuilder("reprise.picture-file/1").text(base64).finish());
  std::unique_lock lock(mutex_);
  if (const auto known = known_.find(file); known != known_.end()) return known->second;
  lock.unlock();
  Decoded found = decode(base64);
  found.key = partition.scoped(found.key);
  lock.lock();
  if (known_.emplace(file, found).second) order_.push_back(file);
  for (; order_.size() > kMostFiles; order_.pop_front()) known_.erase(order_.front());
  return found;
}

PictureCache::Decoded PictureCache::decode(std::string_view base64) {
  const std::lock_guard lock(decoding_);
  Ledger::Charge charge;
  const image::Pixels pixels = image::decode(
      decode_base64(base64), [&](std::uint64_t count) { charge = charge_for(count); });
  const sdk::ImageLayout layout = model_.processor->lay_out(pixels.width, pixels.height);
  KeyBuilder key("reprise.picture/1");
  key.key(model_.identity).number(layout.rows).number(layout.columns).number(pixels.width);
  return {key.bytes(std::as_bytes(std::span(pixels.values))).finish(), pixels.width, pixels.height};
}

Ledger::Charge PictureCache::charge_for(std::uint64_t pixels) {
  const std::uint64_t bytes = decoding_bytes(pixels);
  if (const std::uint64_t most = ledger_->most_for(payer_); bytes > most) {
    throw Error(fmt::format(
        "decoding it takes {}, and memory.limit leaves {}; scale it down, or raise the limit",
        format_size(bytes), format_size(most)));
  }
  return ledger_->await(payer_, bytes, kPixelMemoryTimeout);
}

/// Each tile becomes a run, and each text its tokens.
void PictureCache::add_tokens(Picture& picture) const {
  const sdk::ImageLayout layout = model_.processor->lay_out(picture.width, picture.height);
  for (const sdk::ImageSpan& span : layout.spans) {
    if (span.is_tile()) {
      const std::uint32_t extent =
          span.positions.empty() ? span.token_count : std::ranges::max(span.positions) + 1;
      picture.runs.push_back({span.token_count, extent, picture.rows(),
                              static_cast<std::uint32_t>(picture.text.size())});
    } else {
      const std::vector<Token> tokens = model_.tokenizer->encode({span.text});
      picture.text.insert(picture.text.end(), tokens.begin(), tokens.end());
    }
  }
}

}  // namespace reprise::vision
