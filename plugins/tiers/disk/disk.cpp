// A cache tier in a folder: one file for each blob, named by its key, and modified when last used.
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <reprise/tier.hpp>

#include "folder.hpp"

namespace reprise::disk {
namespace {
using namespace sdk;

constexpr std::string_view kEnding = ".blob";
constexpr std::string_view kDigits = "0123456789abcdef";

constexpr std::uint64_t kAutoContexts = 4;
constexpr std::uint64_t kLeastAutoBytes = 1 << 30;
// The largest "auto" size that a model has wanted here. Without it, a server with a small model
// would trim the folder to its own size, and wipe the pages of a large one.
constexpr const char* kAutoSizeFile = ".reprise-auto-size";

std::string name_of(const BlobKey& key) {
  std::string name;
  for (const std::uint8_t byte : key) name.append({kDigits[byte >> 4], kDigits[byte & 15]});
  return name.append(kEnding);
}

std::optional<BlobKey> key_of(std::string_view name) {
  BlobKey key{};
  if (name.size() != 2 * key.size() + kEnding.size()) return {};
  for (std::size_t i = 0; i < 2 * key.size(); ++i) {
    const std::size_t digit = kDigits.find(name[i]);
    if (digit == kDigits.npos) return {};
    key[i / 2] = key[i / 2] << 4 | digit;
  }
  return key;
}

class DiskBlobs : public Blobs {
 public:
  DiskBlobs(const std::string& path, std::optional<std::uint64_t> size,
            const reprise_tier_needs& needs)
      : folder_(path),
        size_(size),
        wanted_(std::max(kAutoContexts * needs.context_bytes, kLeastAutoBytes)),
        is_serving_(needs.inspecting == 0) {
    try {
      if (is_serving_) folder_.check_writable();
    } catch (const Failure& failure) {
      fault_ = failure.what();
    }
  }

  TierTraits traits() override {
    return {.capacity = size_ ? *size_ : automatic_capacity(),
            .durable = true,
            .shared = true,
            .place = folder_.path().string(),
            .fault = fault_};
  }
  void put(const BlobKey& key, Bytes head, Bytes body, double now) override {
    folder_.write(name_of(key), {head, body}, now);
  }
  void get(const BlobKey& key, BlobSink sink) override {
    folder_.read(name_of(key), [&](std::uint64_t bytes) { return sink.reserve(bytes); });
  }
  bool contains(const BlobKey& key) override { return folder_.has(name_of(key)); }
  void touch(std::span<const BlobKey> keys, double now) override {
    for (const BlobKey& key : keys) folder_.set_modified(name_of(key), now);
  }
  void remove(const BlobKey& key) override { folder_.remove(name_of(key)); }
  void list(BlobVisitor visit) override {
    folder_.list(kEnding, [&](const Folder::Item& file) {
      if (const auto key = key_of(file.name)) visit(*key, file.bytes, file.modified);
    });
  }

 private:
  /// Within three quarters of the room that the disk would have without the blobs, but never less
  /// than they already take: a disk that fills up is no reason to drop them before a write needs
  /// it.
  std::uint64_t automatic_capacity() const {
    const std::uint64_t wanted = largest_wanted();
    const std::optional<std::uint64_t> free = folder_.free_bytes();
    if (!free || *free / 4 * 3 >= wanted) return wanted;
    std::uint64_t held = 0;
    try {
      folder_.list(kEnding, [&](const Folder::Item& file) { held += file.bytes; });
    } catch (const Failure&) {
      return wanted;  // The host's own listing reports it.
    }
    return std::min(wanted, std::max(held, (held + *free) / 4 * 3));
  }

  std::uint64_t largest_wanted() const {
    std::uint64_t noted = 0;
    try {
      std::array<char, 20> text{};
      folder_.read(kAutoSizeFile, [&](std::uint64_t bytes) {
        return std::as_writable_bytes(std::span(text.data(), std::min<std::uint64_t>(bytes, 20)));
      });
      std::from_chars(text.data(), text.data() + text.size(), noted);
      if (is_serving_ && wanted_ > std::max(noted, kLeastAutoBytes)) {
        const std::string line = std::to_string(wanted_) + '\n';
        folder_.write(kAutoSizeFile, {std::as_bytes(std::span(line))});
      }
    } catch (const Failure&) {
      return std::max(wanted_, noted);  // Blobs fail in the same way, and that is reported.
    }
    return std::max(wanted_, noted);
  }

  const Folder folder_;
  const std::optional<std::uint64_t> size_;
  const std::uint64_t wanted_;
  const bool is_serving_;
  std::string fault_;
};

/// Empty where there is no home. XDG_CACHE_HOME counts only if it is absolute, as its standard
/// says.
std::string default_path() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && cache[0] == '/') return std::string(cache) + "/reprise/pages";
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] != '\0' ? "~/.cache/reprise/pages" : "";
}

class Disk : public CacheTier {
  Manifest manifest() const override {
    return {"disk",
            REPRISE_VERSION,
            "A cache tier in a folder, which servers may share",
            {{"path", REPRISE_OPTION_PATH, default_path_.c_str(), "The folder"},
             {"size", REPRISE_OPTION_SIZE_OR_AUTO, "auto",
              "The most to hold; \"auto\" is four full contexts, within the free disk"}}};
  }

  std::unique_ptr<Blobs> open(Host host, const reprise_tier_needs& needs) const override {
    const std::string path = host.option("path");
    if (path.empty()) throw Failure("it has no folder; set plugin.disk.path, or HOME");
    return std::make_unique<DiskBlobs>(path, host.size_option("size"), needs);
  }

  const std::string default_path_ = default_path();
};

}  // namespace
}  // namespace reprise::disk

REPRISE_PLUGIN(reprise::disk::Disk)
