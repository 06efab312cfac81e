// What decides, for every reader, whether a call reaches the client.
#pragma once

#include "core/chat/reply/output.hpp"
#include "core/chat/reply/tool_schemas.hpp"

namespace reprise::reply {

/// What all the readers of one reply work with. The markers in the options are flagged.
struct CallContext {
  /// Returns whether a call of this name is given to the client, and warns if it is no offered
  /// tool's. `is_marked` says that the model surely meant a call, so an unknown name counts too.
  bool admits(const std::string& name, bool is_marked) const;
  /// Returns false if the call breaks a strict schema. Any other tool gets it with a warning, and
  /// can tell the model what is wrong.
  bool is_sound(const ToolCall& call) const;
  /// Whether the reply has made the one call that it may make.
  bool is_over() const { return !options.parallel && !output.message().calls.empty(); }

  const ReplyParser::Options& options;
  const ToolSchemas& tools;
  Output& output;
};

}  // namespace reprise::reply
