#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/chat/vision/patches.hpp"
#include "core/chat/vision/picture_reader.hpp"
#include "core/engine/memory/ledger.hpp"

namespace reprise::vision {

/// Reads pictures for one tower. Every turn sends the old ones again, so it remembers what each
/// file turned out to be.
class PictureCache : public PictureReader {
 public:
  static constexpr std::size_t kMostFiles = 4096;
  static constexpr std::uint64_t kMemoryBytes = kMostFiles * 256;

  /// `tower` identifies its weights and numerics. Pixels are charged to `owner` while they last.
  PictureCache(const PatchFormat& format, const Key& tower, std::shared_ptr<Ledger> ledger,
               std::string owner)
      : format_(format), tower_(tower), ledger_(std::move(ledger)), owner_(std::move(owner)) {}

  std::shared_ptr<const Picture> read(std::string_view base64, std::string_view where,
                                      const Partition& partition) override;
  /// Of a picture that `read` gave, for the engine. Its request has brought the room to decode it.
  Patches patches_of(const Picture& picture);

 private:
  Pixels pixels_of(std::string_view base64, Ledger::Charge& charge);
  Ledger::Charge await_room(std::uint64_t bytes);
  Picture examine(std::string_view base64);

  const PatchFormat format_;
  const Key tower_;
  std::shared_ptr<Ledger> ledger_;
  std::string owner_;
  std::mutex decoding_;  ///< One picture's pixels at a time, so that none is refused for another's.

  std::mutex mutex_;
  std::map<Key, Picture> known_;  ///< By their files' keys, and without the files.
  std::deque<Key> order_;
};

/// For a model that takes only text: refuses every picture, for this reason.
std::unique_ptr<PictureReader> refusing_reader(std::string reason);

}  // namespace reprise::vision
