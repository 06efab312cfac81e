// A limit, and the named sums that are held against it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reprise {

/// A device with a limit of its own.
struct Device {
  std::string name;
  std::uint64_t limit = 0;   ///< What its backend offers, which has left a margin already.
  bool shares_host = false;  ///< What it holds also counts against memory.limit.
};

struct Term {
  std::string name;
  std::uint64_t bytes = 0;
  std::string device;  ///< Empty for the host.
  /// Who draws on it through Ledger::charge; empty for a part that keeps to its size by itself.
  std::string payer;
  std::uint64_t charged = 0;  ///< What the payer has drawn, which may be more than `bytes`.
  std::uint64_t lasting = 0;  ///< The part of that which may wait for the engine.
  /// The part of `bytes` that is the backend's pool, and the part of that which is lent.
  std::uint64_t pool = 0;
  std::uint64_t lent = 0;
  std::string model = {};  ///< Whose it is, in an account that several models share.

  std::uint64_t held() const { return (bytes > charged ? bytes : charged) - lent; }
};

struct Account {
  std::string device;  ///< Empty for the host.
  std::uint64_t limit = 0;
  std::vector<Term> terms;
  bool is_share = false;     ///< The limit is one model's part of the whole.
  bool shares_host = false;  ///< As in Device: the host's account has these terms too.

  std::uint64_t total() const;
  bool is_over() const { return total() > limit; }
  std::uint64_t spare() const { return is_over() ? 0 : limit - total(); }
  /// Such as "weights 1.0 GiB + scratch 8.0 MiB = 1.0 GiB, within memory.limit of 4.0 GiB".
  std::string describe() const;
};

/// The host's first, then each device's. A term on a device that is not listed is the host's.
std::vector<Account> sort_into_accounts(const std::vector<Term>& terms, std::uint64_t host_limit,
                                        const std::vector<Device>& devices);

/// Sizes that users and plugins give may be large enough for a sum or a product to wrap around.
std::uint64_t capped_sum(std::uint64_t left, std::uint64_t right);
std::uint64_t capped_product(std::uint64_t left, std::uint64_t right);

}  // namespace reprise
