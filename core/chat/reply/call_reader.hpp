// The shared readers: each reads the body of one call, between its markers, byte by byte. A reply
// format chooses among them and gives them its markers.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/chat/reply/bytes.hpp"
#include "core/chat/reply/json_scanner.hpp"
#include "core/chat/reply/syntax.hpp"
#include "core/chat/reply/tool_schemas.hpp"

namespace reprise::reply {

inline constexpr std::size_t kMaxNameBytes = grammar::kMaxXmlNameBytes;

class CallReader {
 public:
  using Status = JsonScanner::Status;

  virtual ~CallReader() = default;

  /// Takes nothing more once it is done or bad.
  virtual Status push(char byte) = 0;
  /// The model has ended its reply here. Returns whether only closing tags or a closing brace are
  /// missing, and if so completes the arguments.
  virtual bool finish() = 0;
  /// It was done only by the closing marker, or by the first byte of that, which it has not taken.
  enum class Overrun { none, marker, first_byte };
  virtual Overrun overrun() const = 0;
  /// The text has started as a call does, so it is no mere mention of the marker.
  virtual bool begun() const = 0;
  /// Empty until all of it is known.
  virtual std::string_view name() const = 0;
  /// A JSON object so far, always without its closing brace. It only grows.
  virtual std::string_view arguments() const = 0;
};

// The arguments of these three must outlive the reader.

/// Without markers, only an object that has arguments and no foreign members counts as a call.
std::unique_ptr<CallReader> read_json_call(const CallSyntax::JsonKeys& keys, bool has_markers,
                                           const ToolSchemas& tools);
std::unique_ptr<CallReader> read_named_call(const CallSyntax& syntax, const ToolSchemas& tools);
std::unique_ptr<CallReader> read_xml_call(const grammar::XmlTags& tags, const ToolSchemas& tools);

}  // namespace reprise::reply
