// The keys under which the state of a run of tokens is cached.
//
// A page's key is a SHA-256 of its tokens and the key of the page before. The first page hangs off
// a root key, which covers the weights, the KV layout, the backend's numerics, and the request's
// partition. So equal keys mean equal state, on any server and in any release.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/engine/model/identity.hpp"
#include "core/engine/model/picture.hpp"
#include "core/engine/partition.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/base/token.hpp"

namespace reprise::cache {

/// The tokens in a page. This is part of every stored key, so it can never change.
inline constexpr std::uint32_t kPageTokens = 128;

/// Returns where the page that holds `position` starts.
inline std::uint32_t page_start(std::uint32_t position) {
  return position - position % kPageTokens;
}

inline Key root_key(const ModelIdentity& model) {
  return KeyBuilder("reprise.root/1")
      .key(model.weights)
      .text(model.kv_layout)
      .text(model.numerics)
      .finish();
}

/// A run of tokens from the start of a sequence, and the keys of the state along it. Equal tokens
/// in different partitions have different keys.
class PageChain {
 public:
  explicit PageChain(const Key& root, std::span<const Token> tokens = {},
                     std::span<const PlacedPicture> pictures = {}, const Partition& partition = {})
      : partition_(partition), chain_{partition.scoped(root)} {
    expect(pictures);
    append(tokens);
  }

  const Partition& partition() const { return partition_; }
  std::span<const Token> tokens() const { return tokens_; }
  std::uint32_t length() const { return tokens_.size(); }
  /// Returns the keys of its whole pages.
  std::span<const Key> pages() const { return std::span(chain_).subspan(1); }
  /// Returns the key of a resume point after `position` tokens, which is at most length().
  Key point(std::uint32_t position) const {
    return link("reprise.point/1", page_start(position), position);
  }

  /// Names the pictures among its tokens and those to come. A page may end before a picture's
  /// tokens have spelt its whole key, so its own key takes that in as well.
  void expect(std::span<const PlacedPicture> pictures) {
    pictures_.clear();
    for (const PlacedPicture& placed : pictures)
      pictures_.emplace_back(placed.start, placed.picture->key);
  }

  void append(std::span<const Token> tokens) {
    tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
    for (std::uint32_t end = chain_.size() * kPageTokens; end <= length(); end += kPageTokens) {
      chain_.push_back(link("reprise.page/1", end - kPageTokens, end));
    }
  }

  void truncate(std::uint32_t length) {
    tokens_.resize(length);
    chain_.resize(1 + length / kPageTokens);
  }

 private:
  Key link(std::string_view purpose, std::uint32_t start, std::uint32_t end) const {
    KeyBuilder builder(purpose);
    builder.key(chain_[start / kPageTokens])
        .bytes(std::as_bytes(tokens().subspan(start, end - start)));
    for (const auto& [position, key] : pictures_) {
      if (position >= start && position < end) builder.key(key);
    }
    return builder.finish();
  }

  Partition partition_;
  std::vector<Token> tokens_;
  std::vector<Key> chain_;  ///< The root's key comes first, and then each page's.
  std::vector<std::pair<std::uint32_t, Key>> pictures_;
};

}  // namespace reprise::cache
