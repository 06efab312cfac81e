// Where a value ends in an object that is written with tags, which have no escapes. A parser and
// the grammar both ask this one class, so they cannot disagree.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace reprise::grammar {

inline constexpr std::size_t kMaxXmlNameBytes = 256;

/// The tags of a call, without white space:
///
///     call_open function_open NAME name_close
///       {key_open KEY key_close VALUE value_close}
///     function_close call_close
///
/// Only function_open, name_close and function_close may be empty.
struct XmlTags {
  /// A value that spells this is text about calls.
  const std::string& call_start() const {
    return function_open.empty() ? call_open : function_open;
  }
  /// Whether the tags that end a value may start with this byte.
  bool is_lead(char byte) const { return byte == '<' || byte == value_close.front(); }

  std::string call_open;
  std::string function_open;
  std::string name_close;
  std::string key_open;
  std::string key_close;
  std::string value_close;
  std::string function_close;
  std::string call_close;
  bool padded = true;  ///< A value has a line break on both sides, which is no part of it.
};

/// Whether a parameter's name is spelled the same in a tag and in JSON. Only such names mend a
/// forgotten tag.
bool is_plain_name(std::string_view name);

/// What decides the end of a value, beside its bytes.
class XmlContext {
 public:
  virtual ~XmlContext() = default;

  virtual const XmlTags& tags() const = 0;
  /// Whether a declared parameter with a plain name, which the call lacks so far, has this name;
  /// or, unless `whole`, one that starts so.
  virtual bool awaits(std::string_view name, bool whole) const = 0;
};

/// A value ends at value_close, where the next key_open or function_close follows that, or
/// call_close if there is no function_close. Models also forget tags, so it ends as well:
///
///  - at value_close, where a later line is call_close;
///  - at a line that opens an awaited parameter, or that is function_close and then call_close;
///  - at a closing tag of the parameter's own name before either, unless the value has opened one.
///
/// These three do not hold in a value that has spelled XmlTags::call_start.
class XmlValueEnd {
 public:
  /// What the bytes that are held may become, or have become.
  enum Tags : std::uint8_t {
    kNoTag = 0,
    kNextParameter = 1,     ///< It is held up to its key.
    kAwaitedParameter = 2,  ///< It is held up to its value.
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
  bool ends_with_reply(const XmlTags& tags) const;

  /// Once an ending is complete: whether it has no closing tag, and the value's last line is a
  /// misspelled one.
  bool has_garbled_tag(const XmlTags& tags) const;

  /// The last bytes, which are the start of an ending or all of one.
  const std::string& held() const { return held_; }
  /// The name in an ending that is a complete kAwaitedParameter.
  std::string_view awaited_name(const XmlTags& tags) const;
  bool operator==(const XmlValueEnd&) const = default;

 private:
  void note(char byte, const XmlTags& tags);

  std::string key_;
  std::string held_;
  bool begun_ = false;
  bool has_bytes_ = false;
  /// How much of call_start, and of an opening tag of its own name, the value has spelled. Each
  /// stays once it is whole.
  std::uint16_t function_ = 0;
  std::uint16_t own_tag_ = 0;
  /// How much of value_close the last line starts with, and whether it has gone on otherwise.
  std::uint16_t line_tag_ = 0;
  bool past_line_tag_ = false;
};

}  // namespace reprise::grammar
