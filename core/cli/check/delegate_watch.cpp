#include "core/cli/check/delegate_watch.hpp"

#include <algorithm>
#include <cstring>

namespace reprise::check {
namespace {

struct Watch {
  const reprise_delegate* real = nullptr;
  reprise_delegate table{};
  bool was_called = false;
  std::optional<std::string> failure;
};
Watch watch;

reprise_status run_watched(reprise_ops* ops, const reprise_op_call* call, reprise_error* error) {
  watch.was_called = true;
  const reprise_status status = watch.real->run(ops, call, error);
  if (status != REPRISE_OK)
    watch.failure = {error->message, strnlen(error->message, sizeof error->message)};
  return status;
}

}  // namespace

PluginHandle<reprise_delegate> watched(const PluginHandle<reprise_delegate>& delegate) {
  watch.real = delegate.table;
  std::memcpy(&watch.table, delegate.table, std::min(delegate.table->size, sizeof watch.table));
  watch.table.run = run_watched;
  return {delegate.name, &watch.table, delegate.host};
}

Rules through_the_delegate(Rules rules) {
  for (Rule& rule : rules) {
    rule.run = [run = std::move(rule.run)] {
      watch.was_called = false;
      watch.failure.reset();
      run();
      if (watch.failure) throw Error("`run` failed: " + *watch.failure);
      if (!watch.was_called) throw Skipped("it takes none of this, in these sizes");
    };
  }
  return rules;
}

}  // namespace reprise::check
