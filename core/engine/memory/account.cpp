#include "core/engine/memory/account.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/lib/base/strings.hpp"

namespace reprise {

std::uint64_t capped_sum(std::uint64_t left, std::uint64_t right) {
  return left + std::min(right, UINT64_MAX - left);
}

std::uint64_t capped_product(std::uint64_t left, std::uint64_t right) {
  return left != 0 && right > UINT64_MAX / left ? UINT64_MAX : left * right;
}

std::uint64_t Account::total() const {
  std::uint64_t sum = 0;
  for (const Term& term : terms) sum = capped_sum(sum, term.held());
  return sum;
}

std::string Account::describe() const {
  std::vector<std::string> parts;
  parts.reserve(terms.size());
  for (const Term& term : terms) parts.push_back(term.name + ' ' + format_size(term.held()));
  const std::string bound = device.empty()
                                ? "memory.limit of " + format_size(limit)
                                : fmt::format("the {} of device {}", format_size(limit), device);
  return fmt::format("{} = {}, {} {}", join(parts, " + "), format_size(total()),
                     is_over() ? "over" : "within",
                     is_share ? "its share of " + format_size(limit) : bound);
}

std::vector<Account> sort_into_accounts(const std::vector<Term>& terms, std::uint64_t host_limit,
                                        const std::vector<Device>& devices) {
  std::vector<Account> accounts = {{"", host_limit}};
  for (const Device& device : devices)
    accounts.push_back(
        {.device = device.name, .limit = device.limit, .shares_host = device.shares_host});
  for (const Term& term : terms) {
    if (term.held() == 0) continue;
    const auto device = std::ranges::find(devices, term.device, &Device::name);
    if (device != devices.end()) accounts[1 + (device - devices.begin())].terms.push_back(term);
    if (device == devices.end() || device->shares_host) accounts[0].terms.push_back(term);
  }
  return accounts;
}

}  // namespace reprise
