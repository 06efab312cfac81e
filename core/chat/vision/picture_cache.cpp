#include "core/chat/vision/picture_cache.hpp"

#include <fmt/core.h>

#include <chrono>

#include "core/lib/base/strings.hpp"

namespace reprise::vision {
namespace {

/// The decoder's own buffers, its result, and a turned or resized copy.
constexpr std::uint64_t kBytesPerPixel = 9;
constexpr std::chrono::seconds kPatienceForPixels(5);

[[noreturn]] void refuse_picture(std::string_view where, std::string_view reason) {
  throw Error(fmt::format("the picture in {} cannot be used: {}", where, reason));
}

class RefusingReader : public PictureReader {
 public:
  explicit RefusingReader(std::string reason) : reason_(std::move(reason)) {}

  std::shared_ptr<const Picture> read(std::string_view /*base64*/, std::string_view where,
                                      const Partition& /*partition*/) override {
    refuse_picture(where, reason_);
  }

 private:
  std::string reason_;
};

}  // namespace

std::shared_ptr<const Picture> PictureCache::read(std::string_view base64, std::string_view where,
                                                  const Partition& partition) {
  const Key file = partition.scoped(KeyBuilder("reprise.picture-file/1").text(base64).finish());
  std::unique_lock lock(mutex_);
  if (!known_.contains(file)) {
    lock.unlock();
    Picture found;
    try {
      found = examine(base64);
      found.key = partition.scoped(found.key);
    } catch (const OverLimit&) {
      throw;  // It is not the picture's fault.
    } catch (const Error& error) {
      refuse_picture(where, error.what());
    }
    lock.lock();
    if (known_.emplace(file, std::move(found)).second) order_.push_back(file);
  }
  auto picture = std::make_shared<Picture>(known_.at(file));
  for (; order_.size() > kMostFiles; order_.pop_front()) known_.erase(order_.front());
  lock.unlock();
  picture->file = base64;
  return picture;
}

Pixels PictureCache::pixels_of(std::string_view base64, Ledger::Charge& charge) {
  return decode(decode_base64(base64),
                [&](std::uint64_t pixels) { charge = await_room(pixels * kBytesPerPixel); });
}

/// Other requests hold most of their room only while they are parsed.
Ledger::Charge PictureCache::await_room(std::uint64_t bytes) {
  if (const std::uint64_t most = ledger_->most_for(owner_); bytes > most) {
    throw Error(fmt::format(
        "decoding it takes {}, and memory.limit leaves {}; scale it down, or raise the limit",
        format_size(bytes), format_size(most)));
  }
  return ledger_->await(owner_, bytes, kPatienceForPixels);
}

Picture PictureCache::examine(std::string_view base64) {
  const std::lock_guard lock(decoding_);
  Ledger::Charge charge;
  const Pixels pixels = pixels_of(base64, charge);
  const Grid grid = format_.grid_for(pixels.width, pixels.height);
  KeyBuilder key("reprise.picture/1");
  key.key(tower_).number(grid.rows).number(grid.columns).number(pixels.width);
  return {key.bytes(std::as_bytes(std::span(pixels.values))).finish(), pixels.width, pixels.height,
          grid.rows, grid.columns};
}

Patches PictureCache::patches_of(const Picture& picture) {
  return format_.cut(decode(decode_base64(picture.file), [](std::uint64_t /*pixels*/) {}),
                     {picture.rows, picture.columns});
}

std::unique_ptr<PictureReader> refusing_reader(std::string reason) {
  return std::make_unique<RefusingReader>(std::move(reason));
}

}  // namespace reprise::vision
