// Reads the body of one call, between its markers, byte by byte.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/text/reply/json_scanner.hpp"
#include "core/text/reply/syntax.hpp"
#include "core/text/reply/tool_schemas.hpp"

namespace reprise::reply {

inline constexpr std::size_t kMaxNameBytes = 256;

class CallReader {
 public:
  using Status = JsonScanner::Status;

  virtual ~CallReader() = default;

  /// Takes nothing more once it is done or bad.
  virtual Status push(char byte) = 0;
  /// The text has started as a call does, so it is no mere mention of the marker.
  virtual bool begun() const = 0;
  /// Empty until all of it is known.
  virtual std::string_view name() const = 0;
  /// A JSON object so far, always without its closing brace. It only grows.
  virtual std::string_view arguments() const = 0;
};

/// Without markers, only an object that has arguments and no other members counts as a call.
std::unique_ptr<CallReader> read_json_call(bool has_markers);

/// Both must outlive the reader.
std::unique_ptr<CallReader> read_xml_call(const CallSyntax& syntax, const ToolSchemas& tools);

}  // namespace reprise::reply
