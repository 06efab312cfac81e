// Decodes a request's pictures, and remembers the files that it has seen.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/chat/vision/image_processor.hpp"
#include "core/chat/vision/picture_reader.hpp"
#include "core/engine/memory/ledger.hpp"

namespace reprise::vision {

/// Finds a picture's key and tokens. The key is of the pixels, so the same pixels in another file
/// are the same picture. Every turn sends the old pictures again, so it remembers what the latest
/// files turned out to be, by their hashes, and does not decode them again.
class PictureCache : public PictureReader {
 public:
  static constexpr std::size_t kMostFiles = 4096;
  static constexpr std::uint64_t kMemoryBytes = kMostFiles * 256;

  /// What decides a picture's tokens, besides its pixels.
  struct Model {
    std::shared_ptr<const ImageProcessor> processor;
    std::shared_ptr<const Tokenizer> tokenizer;
    Key identity{};  ///< Of the encoder's weights and numerics, and of the processor.
    Token placeholder = 0;
  };

  /// Pixels are charged to `payer` on the ledger while they last.
  PictureCache(Model model, std::shared_ptr<Ledger> ledger, std::string payer)
      : model_(std::move(model)), ledger_(std::move(ledger)), payer_(std::move(payer)) {}

  std::shared_ptr<const Picture> read(std::string_view base64, std::string_view where,
                                      const Partition& partition) override;

 private:
  struct Decoded {
    Key key{};
    std::uint32_t width = 0;
    std::uint32_t height = 0;
  };

  Decoded find_or_decode(std::string_view base64, const Partition& partition);
  Decoded decode(std::string_view base64);
  Ledger::Charge charge_for(std::uint64_t pixels);
  void add_tokens(Picture& picture) const;

  const Model model_;
  std::shared_ptr<Ledger> ledger_;
  std::string payer_;
  std::mutex decoding_;  ///< One picture's pixels at a time, so that none is refused for another's.

  std::mutex mutex_;              ///< Guards the members below.
  std::map<Key, Decoded> known_;  ///< By the keys of their files.
  std::deque<Key> order_;         ///< Those keys, the oldest first.
};

}  // namespace reprise::vision
