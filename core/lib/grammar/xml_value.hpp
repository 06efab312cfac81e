// Where a value ends in Qwen's XML calls, which have no escapes. The parser and the grammar both
// ask this one class, so they cannot disagree.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace reprise::reply {

inline constexpr std::string_view kFunction = "<function=";
inline constexpr std::string_view kFunctionEnd = "</function>";
inline constexpr std::string_view kParameter = "<parameter=";
inline constexpr std::string_view kParameterEnd = "</parameter>";

/// Whether a parameter's name is spelled the same in a tag and in JSON. Only such names mend a
/// forgotten tag.
bool is_plain_name(std::string_view name);

/// What decides the end of a value, beside its bytes.
class XmlContext {
 public:
  virtual ~XmlContext() = default;

  /// A value has a line break of the template's on both sides.
  virtual bool padded() const = 0;
  /// The marker that ends a call.
  virtual std::string_view closer() const = 0;
  /// Whether a declared parameter with a plain name, which the call lacks so far, has this name;
  /// or, unless `whole`, one that starts so.
  virtual bool awaits(std::string_view name, bool whole) const = 0;
};

/// A value ends at `</parameter>`, where the next parameter or `</function>` follows that. Models
/// also forget tags, so it ends as well:
///
///  - at `</parameter>`, where a later line is the call's closing marker;
///  - at a line that opens an awaited parameter, or that is `</function>` with the marker after it;
///  - at a closing tag of the parameter's own name before either, unless the value has opened one.
///
/// These three do not hold in a value that has spelled `<function=`, since that is text about
/// calls.
class XmlValueEnd {
 public:
  /// What the bytes that are held may become, or have become.
  enum Tags : std::uint8_t {
    kNoTag = 0,
    kNextParameter = 1,     ///< It is held up to its "=".
    kAwaitedParameter = 2,  ///< It is held up to its ">".
    kFunctionClosed = 4,
    kCallClosed = 8
  };

  struct Ending {
    unsigned tags = kNoTag;
    bool complete = false;  ///< Then there is one tag.
  };

  XmlValueEnd() = default;
  explicit XmlValueEnd(std::string_view key) : key_(is_plain_name(key) ? key : "") {}

  /// Whether this byte is the template's line break before the value. Ask before each `push`.
  bool skips(char byte, const XmlContext& context);
  /// Appends to `value`, if given, the bytes that are now sure to be the value's.
  Ending push(char byte, const XmlContext& context, std::string* value = nullptr);
  /// What `text` would be, if the value ended before it.
  Ending ending_in(std::string_view text, const XmlContext& context) const;
  /// Whether the value is whole if the model ends its reply here.
  bool ends_with_reply() const;

  /// Once an ending is complete: whether it has no closing tag, and the value's last line is a
  /// misspelled one.
  bool has_garbled_tag() const;

  /// The last bytes, which are the start of an ending or all of one.
  const std::string& held() const { return held_; }
  /// The name in an ending that is a complete kAwaitedParameter.
  std::string_view awaited_name() const;
  bool operator==(const XmlValueEnd&) const = default;

 private:
  void note(char byte);

  std::string key_;
  std::string held_;
  bool begun_ = false;
  bool has_bytes_ = false;
  /// How much of `<function=`, and of an opening tag of its own name, the value has spelled. Each
  /// stays once it is whole.
  std::uint16_t function_ = 0;
  std::uint16_t own_tag_ = 0;
  /// How much of `</parameter>` the last line starts with, and whether it has gone on otherwise.
  std::uint8_t line_tag_ = 0;
  bool past_line_tag_ = false;
};

}  // namespace reprise::reply
