// The base classes of a backend for single ops. delegate.h has the contract.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "backend.hpp"
#include "delegate.h"

namespace reprise::sdk {

/// See reprise_offer. A copy of `read_matrix` works until its Ops are destroyed.
struct Offer {
  Node node;
  std::vector<std::uint32_t> input_widths;
  std::uint32_t most_rows = 0;
  std::function<void(std::uint64_t first_row, std::uint64_t row_count, float* rows)> read_matrix;
};

/// See reprise_share. `least_rows` has an entry for each offer.
struct Share {
  std::vector<std::uint32_t> least_rows;
  std::uint64_t bytes = 0;
};

class Ops {
 public:
  virtual ~Ops() = default;
  virtual const Traits& traits() const = 0;
  virtual void run(const reprise_op_call& call) = 0;
};

class Delegate : public Plugin {
 public:
  virtual Share plan(Host host, std::span<const Offer> offers) const = 0;
  virtual std::unique_ptr<Ops> load(Host host, std::span<const Offer> offers) const = 0;

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_DELEGATE_INTERFACE ? &table_ : nullptr;
  }

 private:
  static const Delegate& self(const reprise_delegate* table) {
    return *static_cast<const Delegate*>(table->context);
  }
  static std::vector<Offer> convert(const reprise_offer* const* offers, std::size_t count) {
    std::vector<Offer> converted;
    for (const reprise_offer* given : std::span(offers, count)) {
      const reprise_offer offer = read_sized(given);
      Offer& it = converted.emplace_back(Offer{import_node(*offer.node)});
      it.input_widths.assign(offer.input_widths, offer.input_widths + it.node.inputs.size());
      it.most_rows = offer.most_rows;
      if (offer.read_matrix != nullptr) it.read_matrix = std::bind_front(offer.read_matrix, given);
    }
    return converted;
  }

  static reprise_status call_plan(const reprise_delegate* table, const reprise_host* host,
                                  const reprise_offer* const* offers, std::size_t count,
                                  reprise_share* share, reprise_error* error) {
    return guarded(error, [&] {
      const Share own = self(table).plan(Host(host), convert(offers, count));
      update_sized(share, [&](reprise_share& answer) {
        std::copy_n(own.least_rows.begin(), std::min(count, own.least_rows.size()),
                    answer.least_rows);
        answer.bytes = own.bytes;
      });
    });
  }
  static reprise_status call_load(const reprise_delegate* table, const reprise_host* host,
                                  const reprise_offer* const* offers, std::size_t count,
                                  reprise_ops** ops, reprise_traits* traits, reprise_error* error) {
    return guarded(error, [&] {
      auto loaded = self(table).load(Host(host), convert(offers, count));
      backend_abi::write_traits(loaded->traits(), traits);
      *ops = reinterpret_cast<reprise_ops*>(loaded.release());
    });
  }
  static void call_unload(reprise_ops* ops) { delete reinterpret_cast<Ops*>(ops); }
  static reprise_status call_run(reprise_ops* ops, const reprise_op_call* call,
                                 reprise_error* error) {
    return guarded(error, [&] { reinterpret_cast<Ops*>(ops)->run(read_sized(call)); });
  }

  reprise_delegate table_{sizeof table_, this, call_plan, call_load, call_unload, call_run};
};

}  // namespace reprise::sdk
