// How a model spells its reasoning and its tool calls: a reply-format plugin's description, bound
// to one template and vocabulary. The parser, the grammar and the matching of echoes all work from
// it. sdk/include/reprise/reply_format.h says what each text means.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/plugin/handle.hpp"
#include "core/lib/base/token.hpp"
#include "core/lib/grammar/xml_value.hpp"

struct reprise_reply_format;

namespace reprise {

/// The template's exact text around a call, white space included. Readers accept other spacing.
///
///     calls     = [content after_content] call {call}
///     call      = [before_recipient NAME after_recipient]
///                 before_name NAME after_name arguments after_arguments
///     arguments = a JSON object; or for `tagged`, {before_key KEY after_key VALUE after_value}
struct CallSyntax {
  /// Which of the shared readers and grammars takes the call.
  enum class Body {
    /// No plugin describes the calls. `before_name` may still have enough to notice one.
    none,
    json_object,
    name_then_json,
    tagged
  };

  /// The members of a call that is one JSON object.
  struct JsonKeys {
    std::string name;
    std::vector<std::string> arguments;  ///< The first is the one that the template writes.
  };

  Body body = Body::none;
  std::string open;   ///< What before_name starts with. Only a json_object may have none.
  std::string close;  ///< What after_arguments ends with; or empty.
  std::string before_name;
  std::string after_name;
  std::string after_arguments;
  std::string before_key;
  std::string after_key;
  std::string after_value;
  std::string after_content;
  std::string quote;  ///< Unless it is empty, the object of `name_then_json` is grammar::BareJson.
  std::string before_recipient;
  std::string after_recipient;
  bool parallel = true;  ///< The template shows several calls in one message.
  bool may_lack_markers = false;
  bool may_be_quoted = false;
  /// Each is set if such a body is read between the markers, whether or not it is the template's.
  std::optional<JsonKeys> json_keys;
  std::optional<grammar::XmlTags> tags;
};

/// reply = [before_reasoning REASONING after_reasoning] answer
struct ThinkSyntax {
  /// Where the prompt leaves the model.
  enum class Start {
    undecided,  ///< It may open a think block as the first thing that it writes.
    inside,     ///< The prompt has written before_reasoning.
    closed      ///< The prompt has opened and closed the block, so the answer comes at once.
  };

  /// The template knows reasoning. If not, these markers still count at the start of a reply.
  bool known = false;
  std::string open = "<think>";
  std::string close = "</think>";
  std::string before_reasoning = "<think>\n";
  std::string after_reasoning = "\n</think>\n\n";
  /// The header of the answer's text, in a format where each part of a reply has one; or empty.
  std::string before_text;
  /// The template's variable that switches reasoning, such as enable_thinking; or empty.
  std::string switch_variable;
  /// What the plugin names as the variable for an effort, and as a message's key for its reasoning.
  /// Where they are empty, trials find them.
  std::string effort_variable;
  std::string reasoning_key;
  /// What follows the reply's header when there is to be no reasoning. It is empty for a template
  /// whose switch works without one.
  std::string empty_block = "<think>\n\n</think>\n\n";

  // These two describe one prompt.
  Start start = Start::undecided;
  bool switched_off = false;  ///< The request asked for no reasoning.
};

/// A token that is a marker only as itself. Its spelling in other tokens is text.
struct ExactToken {
  Token id = 0;
  std::string spelling;
};

/// The default reads reasoning and no calls.
struct ReplySyntax {
  CallSyntax calls;
  ThinkSyntax think;
  PluginHandle<reprise_reply_format> format;  ///< Its table is null if no plugin fits.
  bool has_reader = false;                    ///< The plugin reads replies itself.
  /// A reply is a row of messages, and the grammar can spell each one's header. Between two stands
  /// `after_reasoning`, which starts with an exact token.
  bool has_headers = false;
  /// The control tokens in the markers. They show their text in a reply, as no others do.
  std::vector<Token> marker_tokens;
  std::vector<ExactToken> exact_tokens;
  std::vector<Token> end_tokens;  ///< Those that the plugin adds to the model's.

  bool reads_calls() const { return has_reader || calls.body != CallSyntax::Body::none; }
  /// Whether a reply's text alone tells its reasoning from its content, without its tokens.
  bool is_plain_text() const { return !has_reader && exact_tokens.empty(); }

  /// Returns null unless `token` is among the exact ones.
  const ExactToken* find_exact(Token token) const;
  /// Returns a copy whose markers have a flag before each exact token, as bytes.hpp describes.
  ReplySyntax flagged() const;
};

}  // namespace reprise
