// Blobs whose content follows from their key, so that any wrong answer shows.
#pragma once

#include <algorithm>
#include <string>

#include "core/engine/store/blob.hpp"

namespace reprise::test {

using Kind = BlobInfo::Kind;

/// What each sample takes in a tier, unless another payload size is given.
inline constexpr std::uint64_t kSample = 1000;
inline constexpr std::size_t kSamplePayload = kSample - store::kBlobHeaderBytes;

inline Key key(const std::string& name) { return KeyBuilder("sample").text(name).finish(); }

inline Payload content(const Key& of, std::size_t size = kSamplePayload, std::size_t version = 0) {
  const std::shared_ptr<std::byte[]> data(new std::byte[size]);
  for (std::size_t i = 0; i < size; ++i) data.get()[i] = std::byte(of[i % 32] + i / 32 + version);
  return {data, size};
}

inline bool equal(const std::optional<Payload>& found, const Payload& expected) {
  return found && std::ranges::equal(found->bytes(), expected.bytes());
}

/// A name is its parent's and one more letter: "a", "aa", "ab", "aab".
inline BlobInfo info(const std::string& name, Kind kind = Kind::page, bool newest = false) {
  const bool has_parent = name.size() > 1 && kind != Kind::record;
  return {key(name),
          kind,
          has_parent ? std::optional(key(name.substr(0, name.size() - 1))) : std::nullopt,
          "model-" + name.substr(0, 1),
          static_cast<std::uint32_t>(name.size() * 256),
          256,
          newest};
}

/// The fault, or "".
inline std::string put(Store& store, const std::string& name, Kind kind = Kind::page,
                       bool newest = false, std::size_t size = kSamplePayload) {
  return store.put(info(name, kind, newest), content(key(name), size)).get().value_or("");
}

inline bool has(Store& store, const std::string& name) {
  const Key wanted = key(name);
  return store.contains({&wanted, 1})[0];
}

inline Fetched fetch(Store& store, const std::string& name) { return store.fetch(key(name)).get(); }

inline bool gives(Store& store, const std::string& name) {
  return equal(fetch(store, name).payload, content(key(name)));
}

inline void touch(Store& store, const std::string& name) {
  const Key used = key(name);
  store.touch({&used, 1});
}

}  // namespace reprise::test
