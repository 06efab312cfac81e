// A persistent set of keys, so that no key of an object comes twice.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

namespace reprise::grammar {

/// The keys that an object has so far. Copies share their nodes, so trying a token costs little
/// however many there are. Only hashes are held: a collision would refuse one new key.
class KeySet {
 public:
  using Hash = std::size_t;
  static Hash hash(std::string_view key) { return std::hash<std::string_view>()(key); }

  bool contains(Hash key) const {
    const Node* node = root_.get();
    for (Hash path = key; node != nullptr && node->key != key; path /= 2) {
      node = node->children[path % 2].get();
    }
    return node != nullptr;
  }

  /// The key must be new.
  void insert(Hash key) { root_ = with(root_.get(), key, key); }

 private:
  struct Node {
    Hash key = 0;
    std::array<std::shared_ptr<const Node>, 2> children;
  };

  static std::shared_ptr<const Node> with(const Node* node, Hash key, Hash path) {
    if (node == nullptr) return std::make_shared<const Node>(Node{key});
    Node copy = *node;
    copy.children[path % 2] = with(node->children[path % 2].get(), key, path / 2);
    return std::make_shared<const Node>(std::move(copy));
  }

  std::shared_ptr<const Node> root_;
};

}  // namespace reprise::grammar
