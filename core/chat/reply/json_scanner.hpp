// Reads a value as models write it, and gives it as JSON of the types that its schema asks for.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/reply/tool_schemas.hpp"

namespace reprise::reply {

/// Nesting beyond this is bad, so that a client can still put the value into a request.
inline constexpr std::size_t kMaxArgumentDepth = 100;

/// Appends a byte of a JSON string's content.
void append_escaped(std::string& json, char byte);

/// Takes one value byte by byte. It reads JSON, and these departures from it, which have only one
/// meaning: a raw control character in a string; single quotes, and `\'`; true, false, null and
/// None in any case; a tuple; a comma before a closing bracket. A key that comes twice is bad.
///
/// A string, number or word whose type the schema rules out is given as spell_typed has it, or else
/// as a string if the schema takes one. A member that says nothing (see says_nothing) is left out.
/// A value that the schema allows is never changed.
class JsonScanner {
 public:
  enum class Status {
    more,
    done,  ///< That byte was the last. A number or a word alone is done by the byte after it.
    bad
  };

  explicit JsonScanner(Schema schema = {}, std::size_t max_depth = kMaxArgumentDepth)
      : schema_(std::move(schema)), max_depth_(max_depth) {}

  Status push(char byte);
  /// The JSON so far. It only grows, and is valid only once the value is done.
  const std::string& text() const { return text_; }

 private:
  enum class State { value, item, key, colon, after_value, string, escape, hex, word };

  struct Container {
    char closer = '}';
    Schema schema;
    std::size_t given = 0;  ///< Members or items that are in the text.
    std::set<std::string> keys;
  };

  Status begin_value(char byte);
  Status close(char byte);
  Status in_string(char byte);
  Status in_escape(char byte);
  Status end_key();
  Status end_scalar(const std::string& json, std::string_view spelled);
  Status end_word(char next);
  void give_lead();
  Status end_value();
  Status go(State state, bool allowed = true);

  Schema schema_;  ///< Of the value being read.
  std::size_t max_depth_;
  State state_ = State::value;
  std::vector<Container> open_;
  std::string lead_;  ///< The key and white space before a value, until it is sure to be given.
  std::string key_;
  std::string scalar_;  ///< A key, a word, or a string that may have to change.
  bool in_key_ = false;
  bool holds_string_ = false;
  char quote_ = '"';
  int hex_left_ = 0;
  std::string text_;
};

/// The JSON for what `text` spells as a JsonScanner reads it, if that is no string and the schema
/// allows its type. Text that is empty spells null.
std::optional<std::string> spell_typed(std::string_view text, const Schema& schema,
                                       std::size_t max_depth = kMaxArgumentDepth - 1);

/// Whether `text` is empty or spells null, for a member of `object` that is optional and cannot be
/// null.
bool says_nothing(std::string_view text, const Schema& object, std::string_view key);

}  // namespace reprise::reply
