// The conformance suites: what each interface's header promises, as rules that can be tried. A
// new interface adds a file with its rules, and a line to the list of suites in rules.cpp.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/chat/service/service.hpp"
#include "core/cli/check/measure.hpp"
#include "core/engine/plugin/runtime.hpp"
#include "core/lib/base/error.hpp"

namespace reprise::check {

/// What a rule throws if it does not apply. Any other exception means that it is broken.
class Skipped : public Error {
 public:
  using Error::Error;
};

/// A promise, named by a sentence for the report. It holds if `run` returns.
struct Rule {
  std::string name;
  std::function<void()> run;
};
using Rules = std::vector<Rule>;

/// Breaks the running rule, with the reason `otherwise`, unless the condition holds.
inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw Error(otherwise);
}

/// The plugin under test. It outlives its rules.
struct Subject {
  Runtime& runtime;
  LoadedPlugin& plugin;
  bool has_model;                   ///< Whether the user named a model.
  mutable std::string remark = {};  ///< A rule that holds may leave a remark for the report.

  /// Returns the plugin's interface `id`. Throws Skipped if the plugin cannot run here.
  template <class Table>
  PluginHandle<Table> handle(const char* id) const {
    if (!plugin.verdict().usable) throw Skipped("it cannot run here");
    return runtime.plugins.get<Table>(plugin.name(), id);
  }
  /// Loads the user's model with a small context and no tiers. Throws Skipped if there is no model.
  std::unique_ptr<Service> serve(const std::string& drafter = {}) const;
  /// Returns the width of the model's node of that name. Throws Skipped if there is no model.
  std::uint32_t width_of(const std::string& tap) const;
  /// Serves the user's model, for a plugin that may ask the host for it. Returns null without one.
  std::unique_ptr<Service> serve_if_named() const;
  /// Calls `open`. Without a model, a failure may be for the lack of one, and is Skipped.
  void open_or_skip(const std::function<void()>& open) const;
};

/// Runs `work` on several threads at once, and throws what one of them threw.
void on_threads(const std::function<void(unsigned thread)>& work);

/// Generates a short greedy reply to a prompt that repeats itself.
ReplyEnd sample_reply(const Service& service);

/// Has a token for each visible character of ASCII, for rules that run without a model.
Tokenizer letter_tokenizer();

/// Returns the rules for any plugin, and then those of every interface that this one offers.
Rules all_rules(const Subject& subject);

/// The backend beside a delegate hides its failures, and computes whatever it declines. This
/// returns the same rules, each broken if a call of the delegate failed, and skipped if there was
/// none.
Rules through_the_delegate(Rules rules);

/// Each of these returns one suite. Nothing is tried until a rule is run.
Rules backend_op_rules(const Subject& subject);
Rules backend_sequence_rules(const Subject& subject);
Rules family_rules(const Subject& subject);
Rules tokenizer_rules(const Subject& subject);
Rules image_processor_rules(const Subject& subject);
Rules kv_rules(const Subject& subject);
Rules tier_rules(const Subject& subject);
Rules policy_rules(const Subject& subject);
Rules drafter_rules(const Subject& subject);
Rules compressor_rules(const Subject& subject);
Rules reply_format_rules(const Subject& subject);

}  // namespace reprise::check
