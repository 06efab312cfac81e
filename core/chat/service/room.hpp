// Amounts of memory in all accounts at once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "core/engine/memory/account.hpp"

namespace reprise {

/// Bytes by account: the host's is "", and a device's has its name. An absent one has none.
struct Room {
  std::map<std::string, std::uint64_t> bytes;

  static Room totals(std::span<const Account> accounts) {
    Room room;
    for (const Account& account : accounts) room.bytes[account.device] = account.total();
    return room;
  }

  std::uint64_t at(const std::string& account) const {
    const auto found = bytes.find(account);
    return found != bytes.end() ? found->second : 0;
  }
  std::uint64_t host() const { return at(""); }
  std::uint64_t sum() const {
    std::uint64_t all = 0;
    for (const auto& account : bytes) all = capped_sum(all, account.second);
    return all;
  }

  bool holds(const Room& other) const {
    return std::ranges::all_of(other.bytes,
                               [this](const auto& it) { return it.second <= at(it.first); });
  }

  Room& operator+=(const Room& other) {
    for (const auto& [account, more] : other.bytes) bytes[account] = capped_sum(at(account), more);
    return *this;
  }
  /// No account goes below zero.
  Room& operator-=(const Room& other) {
    for (auto& [account, own] : bytes) own -= std::min(own, other.at(account));
    return *this;
  }
  friend Room operator+(Room left, const Room& right) { return left += right; }
  friend Room operator-(Room left, const Room& right) { return left -= right; }
};

}  // namespace reprise
