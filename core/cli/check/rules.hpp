// The conformance suites: what each interface's header promises, as rules that can be tried.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/chat/service/service.hpp"
#include "core/engine/plugin/runtime.hpp"
#include "core/lib/base/error.hpp"

namespace reprise::check {

/// What a rule throws if it does not apply. Any other exception means that it is broken.
class Skipped : public Error {
 public:
  using Error::Error;
};

struct Rule {
  std::string name;
  std::function<void()> run;
};
using Rules = std::vector<Rule>;

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw Error(otherwise);
}

/// The plugin under test. It outlives its rules.
struct Subject {
  Runtime& runtime;
  LoadedPlugin& plugin;
  bool has_model;                   ///< The user named one.
  mutable std::string remark = {};  ///< A rule that holds may leave one for the report.

  /// Throws Skipped if the plugin cannot run here.
  template <class Table>
  PluginHandle<Table> handle(const char* id) const {
    if (!plugin.verdict().usable) throw Skipped("it cannot run here");
    return runtime.plugins.get<Table>(plugin.name(), id);
  }
  /// The user's model with a small context, and no tiers. Throws Skipped if there is none.
  std::unique_ptr<Service> serve(const std::string& drafter = {}) const;
  /// Of the model's node of that name. Throws Skipped if there is no model.
  std::uint32_t width_of(const std::string& tap) const;
  /// For a plugin that may ask the host for a model: null without one.
  std::unique_ptr<Service> serve_if_named() const;
  /// Calls `open`. Without a model, a failure may be for the lack of one, and is Skipped.
  void open_or_skip(const std::function<void()>& open) const;
};

/// Runs `work` on several threads at once, and throws what one of them threw.
void on_threads(const std::function<void(unsigned thread)>& work);

/// A short greedy reply to a prompt that repeats itself.
ReplyEnd sample_reply(const Service& service);

/// For every interface that the plugin offers.
Rules all_rules(const Subject& subject);

Rules backend_op_rules(const Subject& subject);
Rules backend_sequence_rules(const Subject& subject);
Rules family_rules(const Subject& subject);
Rules kv_rules(const Subject& subject);
Rules tier_rules(const Subject& subject);
Rules policy_rules(const Subject& subject);
Rules drafter_rules(const Subject& subject);
Rules compressor_rules(const Subject& subject);

}  // namespace reprise::check
