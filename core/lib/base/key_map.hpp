// Hash tables by Key.
#pragma once

#include <functional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "core/lib/base/key.hpp"

namespace reprise {

struct KeyHash {
  std::size_t operator()(const Key& key) const {
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(key.data()), key.size()});
  }
};

template <class Value>
using KeyMap = std::unordered_map<Key, Value, KeyHash>;
using KeySet = std::unordered_set<Key, KeyHash>;

}  // namespace reprise
