// Content keys: SHA-256, since clients choose the content and a collision would be a wrong answer.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace reprise {

using Key = std::array<std::uint8_t, 32>;

std::string to_hex(const Key& key);

/// A copy goes on from the same place.
class KeyBuilder {
 public:
  /// `purpose` keeps keys of different kinds apart.
  explicit KeyBuilder(std::string_view purpose);
  KeyBuilder(const KeyBuilder& other);
  KeyBuilder& operator=(const KeyBuilder&) = delete;

  /// Bytes alone: two calls equal one with both.
  KeyBuilder& bytes(std::span<const std::byte> bytes);
  KeyBuilder& number(std::uint64_t value) { return bytes(std::as_bytes(std::span(&value, 1))); }
  KeyBuilder& key(const Key& value) { return bytes(std::as_bytes(std::span(value))); }
  /// With its length, so that neighbouring texts cannot run together.
  KeyBuilder& text(std::string_view value) {
    return number(value.size()).bytes(std::as_bytes(std::span(value)));
  }

  /// The key of all that was added so far. More may follow.
  Key finish() const;

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace reprise
