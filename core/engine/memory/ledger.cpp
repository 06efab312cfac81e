#include "core/engine/memory/ledger.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

/// The engine does not signal that it has freed the pool.
constexpr std::chrono::milliseconds kPauseForPool(10);
/// So much may stay in the heap after its charges have ended. The margin covers that.
constexpr std::uint64_t kMostUntrimmed = 16 << 20;

}  // namespace

Ledger::Ledger(std::uint64_t limit, bool allow_over_limit)
    : limit_(limit), allow_over_limit_(allow_over_limit) {
  // Until there is a plan, it cannot be told what was asked for by name.
  if (allow_over_limit_) allowed_ = UINT64_MAX;
}

std::string Ledger::known(const std::string& device) const {
  return std::ranges::count(devices_, device, &Device::name) > 0 ? device : "";
}

Term& Ledger::term_of(const std::string& payer, const std::string& device) {
  for (Term& term : terms_) {
    if (term.payer == payer && known(term.device) == known(device)) return term;
  }
  return terms_.emplace_back(Term{payer, 0, known(device), payer});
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
      return it.payer == term.payer && known(it.device) == term.device;
    });
    if (consumer != needs.consumers.end()) {
      consumer->fixed_bytes = std::max(consumer->fixed_bytes, term.charged);
    } else if (term.charged > 0) {
      needs.consumers.push_back({.name = term.name,
                                 .fixed_bytes = term.charged,
                                 .device = term.device,
                                 .payer = term.payer});
    }
  }
}

void Ledger::adopt(const MemoryNeeds& needs, const MemoryPlan& plan) {
  const std::lock_guard lock(mutex_);
  devices_ = needs.devices;
  for (const Term& earlier : std::exchange(terms_, plan_terms(needs, plan))) {
    if (earlier.charged == 0) continue;
    Term& term = term_of(earlier.payer, earlier.device);
    term.charged = earlier.charged;
    term.lasting = earlier.lasting;
  }
  if (allow_over_limit_) allowed_ = sort_into_accounts(terms_, limit_, devices_)[0].total();
}

void Ledger::set_credit(std::optional<Credit> credit) {
  const std::lock_guard lock(mutex_);
  credit_ = std::move(credit);
}

std::uint64_t Ledger::lendable() const {
  std::uint64_t bytes = 0;
  for (const Term& term : terms_) bytes += known(term.device).empty() ? term.pool : 0;
  return bytes;
}

/// What must be lent, once the borrower has drawn `more`.
std::uint64_t Ledger::shortfall(std::uint64_t more) {
  std::uint64_t total = capped_sum(sort_into_accounts(terms_, limit_, devices_)[0].total(), lent_);
  if (more > 0) {
    const Term& term = term_of(credit_->borrower, "");
    total = capped_sum(total, more - std::min(more, term.held() - term.charged));
  }
  return total - std::min(total, std::max(limit_, allowed_));
}

/// memory.cache comes last among the terms, and is lent first.
void Ledger::note_loan(std::uint64_t bytes) {
  lent_ = bytes;
  for (auto term = terms_.rbegin(); term != terms_.rend(); ++term) {
    term->lent = known(term->device).empty() ? std::min(bytes, term->pool) : 0;
    bytes -= term->lent;
  }
}

/// The smallest goes first, so that no more is evicted than one charge needs.
void Ledger::press_wants() {
  if (credit_) credit_->want(wants_.empty() ? 0 : shortfall(*wants_.begin()));
}

std::uint64_t Ledger::room_for(const std::string& payer, Span span) const {
  const Account host = sort_into_accounts(terms_, limit_, devices_)[0];
  const auto term = std::ranges::find(host.terms, payer, &Term::payer);
  const std::uint64_t own = host.spare() + (term != host.terms.end() ? term->held() : 0);
  if (!borrows(payer)) return own;
  const std::uint64_t floor = span == Span::lasting ? credit_->floor_bytes : 0;
  return own - std::min(own, lent_) + lendable() - std::min(floor, lendable());
}

void Ledger::check_span(const Draw& draw) {
  if (draw.span == Span::brief || !known(draw.device).empty()) return;
  const std::uint64_t lasting = term_of(draw.payer, "").lasting;
  const std::uint64_t room = room_for(draw.payer, draw.span);
  if (capped_sum(lasting, draw.bytes) <= room) return;
  throw OverLimit(fmt::format(
      "no room for {} more for {}, which hold {} of the {} that they may; raise memory.limit",
      format_size(draw.bytes), draw.payer, format_size(lasting), format_size(room)));
}

Ledger::Charge Ledger::take(const Draw& draw) {
  Term& term = term_of(draw.payer, draw.device);
  const std::uint64_t before = std::exchange(term.charged, capped_sum(term.charged, draw.bytes));
  if (borrows(draw.payer)) {
    const std::uint64_t needed = shortfall();
    if (needed > lent_ && needed <= lendable() && credit_->lend(needed)) note_loan(needed);
  }
  for (const Account& account : sort_into_accounts(terms_, limit_, devices_)) {
    const bool is_host = account.device.empty();
    if (!account.is_over() || (is_host && account.total() <= allowed_)) continue;
    term.charged = before;
    throw OverLimit(
        fmt::format("no room for {} more for {}: {}; {}lower memory.cache or memory.live",
                    format_size(draw.bytes), term.name, account.describe(),
                    is_host ? "raise memory.limit, or " : ""));
  }
  if (draw.span == Span::lasting) term.lasting += draw.bytes;
  return {this, [self = shared_from_this(), draw](void* /*ledger*/) { self->give_back(draw); }};
}

void Ledger::give_back(const Draw& draw) {
  std::unique_lock lock(mutex_);
  // The pool or a large block may take these bytes at once, so the heap must have let go of them.
  if ((untrimmed_ = capped_sum(untrimmed_, draw.bytes)) >= kMostUntrimmed) {
    untrimmed_ = 0;
    lock.unlock();
    trim_heap();
    lock.lock();
  }
  Term& term = term_of(draw.payer, draw.device);
  term.charged -= draw.bytes;
  if (draw.span == Span::lasting) term.lasting -= draw.bytes;
  if (lent_ > 0) {
    note_loan(shortfall());
    if (credit_) credit_->lend(lent_);
  }
  if (!wants_.empty()) press_wants();
  freed_.notify_all();
}

Ledger::Charge Ledger::charge(const std::string& payer, const std::string& device,
                              std::uint64_t bytes, Span span) {
  const std::lock_guard lock(mutex_);
  const Draw draw{payer, device, bytes, span};
  check_span(draw);
  return take(draw);
}

Ledger::Charge Ledger::await(const std::string& payer, std::uint64_t bytes, Timeout timeout,
                             Span span, std::uint64_t held) {
  const Draw draw{payer, "", bytes, span};
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  std::unique_lock lock(mutex_);
  std::shared_ptr<void> wanting;  // It ends before the lock does.
  while (true) {
    check_span(draw);
    try {
      return take(draw);
    } catch (const OverLimit&) {
      const std::uint64_t needed = capped_sum(term_of(payer, "").lasting + held, bytes);
      if (std::chrono::steady_clock::now() >= deadline || needed > room_for(payer, Span::brief)) {
        throw;
      }
    }
    if (!wanting && borrows(payer)) {
      wanting = {this, [this, want = wants_.insert(bytes)](void* /*ledger*/) {
                   wants_.erase(want);
                   press_wants();
                 }};
    }
    press_wants();
    freed_.wait_for(lock, kPauseForPool);
  }
}

std::shared_ptr<void> Ledger::want(const std::string& payer, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t needed = capped_sum(term_of(payer, "").lasting, bytes);
  if (!borrows(payer) || needed > room_for(payer, Span::lasting)) return nullptr;
  const auto want = wants_.insert(bytes);
  press_wants();
  return {this, [self = shared_from_this(), want](void* /*ledger*/) {
            const std::lock_guard relock(self->mutex_);
            self->wants_.erase(want);
            self->press_wants();
          }};
}

std::uint64_t Ledger::most_for(const std::string& payer, Span span) const {
  const std::lock_guard lock(mutex_);
  return room_for(payer, span);
}

std::vector<Account> Ledger::accounts() const {
  const std::lock_guard lock(mutex_);
  return sort_into_accounts(terms_, limit_, devices_);
}

}  // namespace reprise
