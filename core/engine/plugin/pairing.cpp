#include "core/engine/plugin/pairing.hpp"

#include <list>
#include <reprise/sized.hpp>

namespace reprise {
namespace {

struct Pairing {
  PluginHandle<reprise_delegate> delegate;
  const reprise_backend* base;
  reprise_backend table;

  static const Pairing& of(const reprise_backend* table) {
    return *static_cast<const Pairing*>(table->context);
  }

  /// The limits may be a plugin's, and so of another length than ours.
  reprise_limits with_delegate(const reprise_limits* given) const {
    reprise_limits limits = sdk::read_sized(given);
    limits.delegate = delegate.table;
    limits.delegate_host = delegate.host;
    return limits;
  }
};

/// Calls a function of the base that takes its own table first.
template <auto Function, class... Arguments>
auto forward(const reprise_backend* table, Arguments... arguments) {
  const reprise_backend* base = Pairing::of(table).base;
  return (base->*Function)(base, arguments...);
}

template <auto Function, class Result>
reprise_status forward_limits(const reprise_backend* table, const reprise_host* host,
                              const reprise_graph* graph, const reprise_limits* given,
                              Result* result, reprise_error* error) {
  const reprise_limits limits = Pairing::of(table).with_delegate(given);
  return forward<Function>(table, host, graph, &limits, result, error);
}

}  // namespace

PluginHandle<reprise_backend> pair_backends(const PluginHandle<reprise_delegate>& delegate,
                                            const PluginHandle<reprise_backend>& base) {
  static auto& all = *new std::list<Pairing>;
  Pairing& pairing = all.emplace_back(Pairing{delegate, base.table, sdk::read_sized(base.table)});
  reprise_backend& table = pairing.table;
  table.context = &pairing;
  table.accepts = forward<&reprise_backend::accepts>;
  table.plan = forward_limits<&reprise_backend::plan>;
  table.load = forward_limits<&reprise_backend::load>;
  if (table.device != nullptr) table.device = forward<&reprise_backend::device>;
  table.delegates = nullptr;
  return {delegate.name, &table, base.host, delegate.build_id + base.build_id};
}

}  // namespace reprise
