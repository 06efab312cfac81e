// How a model spells its reasoning and its tool calls. Trial renders of its template find this out.
#pragma once

#include <string>
#include <vector>

#include "core/lib/base/token.hpp"

namespace reprise {

/// The template's exact text around a call, white space included. Readers accept other spacing.
///
///     calls     = [content after_content] call {call}
///     call      = before_name NAME after_name arguments after_arguments
///     arguments = a JSON object; or for `xml`, {before_key KEY after_key VALUE after_value}
///
/// A VALUE is a string as it is, without quotes or escapes, or any other type as JSON.
/// The defaults are the Hermes format, which a template that knows no tools gets too.
struct CallSyntax {
  enum class Format {
    hermes,     ///< JSON between markers.
    xml,        ///< Qwen's: <tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n...
    bare_json,  ///< Llama 3's: the whole answer is {"name": "NAME", "parameters": {...}}.
    /// The template has a format of its own. Only before_name is known, and may be empty: enough to
    /// notice a call, but not to read it.
    unknown
  };

  Format format = Format::hermes;
  std::string open = "<tool_call>";    ///< What before_name starts with; empty for bare_json.
  std::string close = "</tool_call>";  ///< What after_arguments ends with; empty for bare_json.
  std::string before_name = "<tool_call>\n{\"name\": \"";
  std::string after_name = "\", \"arguments\": ";
  std::string after_arguments = "}\n</tool_call>";
  std::string before_key;
  std::string after_key;
  std::string after_value;
  std::string after_content = "\n";
  bool parallel = true;  ///< The template shows several calls in one message.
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
  /// The template's variable that switches reasoning, such as enable_thinking; or empty.
  std::string switch_variable;
  /// What follows the reply's header when there is to be no reasoning. It is empty for a template
  /// whose switch works without one.
  std::string empty_block = "<think>\n\n</think>\n\n";

  // These two describe one prompt.
  Start start = Start::undecided;
  bool switched_off = false;  ///< The request asked for no reasoning.
};

struct ReplySyntax {
  CallSyntax calls;
  ThinkSyntax think;
  /// The control tokens in those markers. They show their text in a reply, as no others do.
  std::vector<Token> marker_tokens;
};

}  // namespace reprise
