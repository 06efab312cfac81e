// The host's side of reprise.reply-format: asks the plugins about a template, and checks what they
// describe. template/reply_syntax.hpp renders the trials and binds the result to a vocabulary.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/chat/reply/syntax.hpp"

namespace reprise {

class PluginRegistry;

/// The formats among which a template's is chosen.
struct ReplyFormats {
  /// Returns all that are installed and can run here for "auto", and else the named one. Throws
  /// Error, with the known names, if there is no such format.
  static ReplyFormats installed(PluginRegistry& plugins, const std::string& name_or_auto);

  std::vector<PluginHandle<reprise_reply_format>> candidates;
  bool is_named = false;  ///< The user has named the one candidate, so it need not fit.
};

namespace reply {

/// What the template writes in the trials that reprise_reply_trials defines.
struct Trials {
  std::string header;
  std::string one_call;
  std::string two_calls;
  std::string text_and_call;
  std::string reasoning;
};

/// A plugin's description, before any vocabulary is known.
struct Description {
  int fit = 0;
  /// It has no tokens yet, and `think.known` says whether the plugin gave the reasoning's markers.
  ReplySyntax syntax;
  std::vector<std::string> exact_tokens;
  std::vector<std::string> end_tokens;
};

/// Throws Error, naming the plugin, if it fails or describes what the host cannot use.
Description describe(const PluginHandle<reprise_reply_format>& format, const Trials& trials);

/// Returns the description that fits best, or nothing if none fits. `has_token`, if given, says
/// whether the vocabulary has a token of some spelling: a format that cannot do without one that it
/// lacks does not fit. Throws as `describe` does, and if the user has named such a format.
std::optional<Description> choose_format(
    const ReplyFormats& formats, const Trials& trials,
    const std::function<bool(const std::string&)>& has_token = {});

}  // namespace reply
}  // namespace reprise
