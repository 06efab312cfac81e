#include "core/memory/ledger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/strings.hpp"

namespace reprise {

Ledger::Ledger(std::uint64_t limit, bool allow_over_limit)
    : limit_(limit), allow_over_limit_(allow_over_limit) {
  // Until there is a plan, it cannot be told what was asked for by name.
  if (allow_over_limit_) allowed_ = UINT64_MAX;
}

std::string Ledger::known(const std::string& device) const {
  return std::ranges::count(devices_, device, &Device::name) > 0 ? device : "";
}

Term& Ledger::term_of(const std::string& owner, const std::string& device) {
  for (Term& term : terms_) {
    if (term.owner == owner && known(term.device) == known(device)) return term;
  }
  return terms_.emplace_back(Term{owner, 0, known(device), owner});
}

void Ledger::add_device(const Device& device) {
  const std::lock_guard lock(mutex_);
  if (known(device.name).empty()) devices_.push_back(device);
}

void Ledger::add_to(MemoryNeeds& needs) const {
  const std::lock_guard lock(mutex_);
  for (const Device& device : devices_) {
    if (std::ranges::count(needs.devices, device.name, &Device::name) == 0) {
      needs.devices.push_back(device);
    }
  }
  for (const Term& term : terms_) {
    const auto consumer = std::ranges::find_if(needs.consumers, [&](const Consumer& it) {
      return it.owner == term.owner && known(it.device) == term.device;
    });
    if (consumer != needs.consumers.end()) {
      consumer->fixed_bytes = std::max(consumer->fixed_bytes, term.charged);
    } else if (term.charged > 0) {
      needs.consumers.push_back({.name = term.name,
                                 .fixed_bytes = term.charged,
                                 .device = term.device,
                                 .owner = term.owner});
    }
  }
}

void Ledger::adopt(const MemoryNeeds& needs, const MemoryPlan& plan) {
  const std::lock_guard lock(mutex_);
  devices_ = needs.devices;
  for (const Term& earlier : std::exchange(terms_, plan_terms(needs, plan))) {
    if (earlier.charged > 0) term_of(earlier.owner, earlier.device).charged = earlier.charged;
  }
  if (allow_over_limit_) allowed_ = sort_into_accounts(terms_, limit_, devices_)[0].total();
}

Ledger::Charge Ledger::charge(const std::string& owner, const std::string& device,
                              std::uint64_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    Term& term = term_of(owner, device);
    const std::uint64_t before = std::exchange(term.charged, capped_sum(term.charged, bytes));
    for (const Account& account : sort_into_accounts(terms_, limit_, devices_)) {
      const bool is_host = account.device.empty();
      if (!account.is_over() || (is_host && account.total() <= allowed_)) continue;
      term.charged = before;
      throw OverLimit(fmt::format(
          "no room for {} more for {}: {}; {}lower memory.cache or memory.live", format_size(bytes),
          term.name, account.describe(), is_host ? "raise memory.limit, or " : ""));
    }
  }
  return {this, [self = shared_from_this(), owner, device, bytes](void* /*ledger*/) {
            const std::lock_guard lock(self->mutex_);
            self->term_of(owner, device).charged -= bytes;
          }};
}

std::uint64_t Ledger::most_for(const std::string& owner) const {
  const Account host = accounts()[0];
  const auto term = std::ranges::find(host.terms, owner, &Term::owner);
  return host.spare() + (term != host.terms.end() ? term->held() : 0);
}

std::vector<Account> Ledger::accounts() const {
  const std::lock_guard lock(mutex_);
  return sort_into_accounts(terms_, limit_, devices_);
}

}  // namespace reprise
