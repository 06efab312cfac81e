#include "core/engine/store/blob.hpp"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

namespace reprise::store {
namespace {

constexpr std::array<char, 8> kMagic = {'R', 'E', 'P', 'R', 'B', 'L', 'O', 'B'};
constexpr std::uint8_t kHasParent = 1;
constexpr std::uint8_t kIsNewest = 2;
constexpr std::uint8_t kIsWindowPage = 4;

struct Header {
  // Every format begins with these three. The complement tells a newer one from a flipped bit.
  std::array<char, 8> magic;
  std::uint32_t format;
  std::uint32_t format_complement;

  Key key;
  Key parent;
  std::uint64_t payload_bytes;
  std::uint64_t payload_checksum;
  std::uint32_t end;
  std::uint32_t tokens;
  std::uint8_t kind;
  std::uint8_t flags;
  std::uint8_t model_bytes;
  std::uint8_t owner_bytes;  ///< 0 for the default owner.
  std::uint32_t window;
  std::array<char, 200> names;  ///< The model's, and then the owner's.
  std::uint64_t checksum;
};
static_assert(sizeof(Header) == kBlobHeaderBytes && std::endian::native == std::endian::little &&
              std::has_unique_object_representations_v<Header>);

std::uint64_t checksum_of(const Header& header) {
  return XXH3_64bits(&header, offsetof(Header, checksum));
}

std::uint64_t checksum_of(const Payload& payload) {
  return XXH3_64bits(payload.data.get(), payload.size);
}

BlobInfo info_of(const Header& header) {
  const std::string_view owner(header.names.data() + header.model_bytes, header.owner_bytes);
  return {.key = header.key,
          .kind = static_cast<BlobInfo::Kind>(header.kind),
          .parent = (header.flags & kHasParent) != 0 ? std::optional(header.parent) : std::nullopt,
          .model = {header.names.data(), header.model_bytes},
          .end = header.end,
          .tokens = header.tokens,
          .newest = (header.flags & kIsNewest) != 0,
          .owner = std::string(owner.empty() ? kDefaultOwner : owner),
          .window = header.window,
          .is_window_page = (header.flags & kIsWindowPage) != 0};
}

/// Checks the payload too if `prefix` has all of it.
Reading decode(const Key& key, const Tier::Prefix& prefix) {
  const auto damaged = [&](const char* how) {
    return Reading{Reading::State::damaged, prefix.whole, {}, how};
  };
  const Payload& bytes = prefix.bytes;
  Header header{};
  if (bytes.size < offsetof(Header, key)) return damaged("it is cut short");
  std::memcpy(&header, bytes.data.get(), std::min(bytes.size, sizeof header));
  if (header.magic != kMagic || header.format != ~header.format_complement) {
    return damaged("it does not begin as a blob does");
  }
  if (header.format > kBlobFormat) return {Reading::State::newer_format, prefix.whole};
  if (bytes.size < sizeof header) return damaged("it is cut short");
  if (header.checksum != checksum_of(header)) return damaged("its header fails its checksum");
  if (header.format != kBlobFormat ||
      std::size_t{header.model_bytes} + header.owner_bytes > header.names.size() ||
      header.kind > static_cast<std::uint8_t>(BlobInfo::Kind::record)) {
    return damaged("its header is not valid");
  }
  if (header.key != key) return damaged("it holds another key's content");
  if (header.payload_bytes != prefix.whole - sizeof header) {
    return damaged(header.payload_bytes > prefix.whole - sizeof header ? "it is cut short"
                                                                       : "it is too long");
  }
  Reading reading{Reading::State::sound, prefix.whole, {info_of(header)}};
  if (bytes.size == prefix.whole) {
    reading.blob.payload = {{bytes.data, bytes.data.get() + sizeof header}, header.payload_bytes};
    if (checksum_of(reading.blob.payload) != header.payload_checksum) {
      return damaged("its content fails its checksum");
    }
  }
  return reading;
}

Reading read_prefix(Tier& tier, const Key& key, std::uint64_t limit) {
  const std::optional<Tier::Prefix> prefix = tier.get(key, limit);
  return prefix ? decode(key, *prefix) : Reading{};
}

std::vector<Reading> read_prefixes(Tier& tier, std::span<const Key> keys, std::uint64_t limit) {
  std::vector<Reading> readings;
  for (const std::optional<Tier::Prefix>& prefix : tier.get_each(keys, limit)) {
    readings.push_back(prefix ? decode(keys[readings.size()], *prefix) : Reading{});
  }
  return readings;
}

/// Reads the rest of a blob of which `limit` bytes were asked for.
Reading completed(Tier& tier, const Key& key, Reading reading, std::uint64_t limit) {
  // It takes more than one round only if a longer record replaces this one in between.
  while (reading.state == Reading::State::sound && reading.bytes > limit) {
    limit = reading.bytes;
    reading = read_prefix(tier, key, limit);
  }
  return reading;
}

}  // namespace

void write_blob(Tier& tier, const Blob& blob, double now) {
  const BlobInfo& info = blob.info;
  Header header{.magic = kMagic,
                .format = kBlobFormat,
                .format_complement = ~kBlobFormat,
                .key = info.key,
                .parent = info.parent.value_or(Key{}),
                .payload_bytes = blob.payload.size,
                .payload_checksum = checksum_of(blob.payload),
                .end = info.end,
                .tokens = info.tokens,
                .kind = static_cast<std::uint8_t>(info.kind),
                .window = info.window};
  header.flags = (info.parent ? kHasParent : 0) | (info.newest ? kIsNewest : 0) |
                 (info.is_window_page ? kIsWindowPage : 0);
  header.owner_bytes = info.owner == kDefaultOwner ? 0 : std::min(info.owner.size(), kLongestOwner);
  header.model_bytes =
      info.model.copy(header.names.data(), header.names.size() - header.owner_bytes);
  info.owner.copy(header.names.data() + header.model_bytes, header.owner_bytes);
  header.checksum = checksum_of(header);
  tier.put(info.key, std::as_bytes(std::span(&header, 1)), blob.payload.bytes(), now);
}

Reading read_header(Tier& tier, const Key& key) { return read_prefix(tier, key, kBlobHeaderBytes); }

std::vector<Reading> read_headers(Tier& tier, std::span<const Key> keys) {
  return read_prefixes(tier, keys, kBlobHeaderBytes);
}

Reading read_blob(Tier& tier, const Key& key) {
  return completed(tier, key, read_header(tier, key), kBlobHeaderBytes);
}

std::vector<Reading> read_blobs(Tier& tier, std::span<const Key> keys, std::size_t likely_bytes) {
  const std::uint64_t limit = kBlobHeaderBytes + likely_bytes;
  std::vector<Reading> readings = read_prefixes(tier, keys, limit);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    readings[i] = completed(tier, keys[i], std::move(readings[i]), limit);
  }
  return readings;
}

}  // namespace reprise::store
