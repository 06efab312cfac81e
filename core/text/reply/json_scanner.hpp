#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace reprise::reply {

/// Nesting beyond this is bad, so that a client can still put the value into a request.
inline constexpr std::size_t kMaxArgumentDepth = 100;

/// Appends a byte of a JSON string's content.
void append_escaped(std::string& json, char byte);

/// Checks one JSON value byte by byte, and copies it. It forgives one thing that models often
/// write: a raw control character in a string, which the copy has as an escape.
class JsonScanner {
 public:
  enum class Status {
    more,
    done,  ///< That byte was the last. A number alone is never done.
    bad
  };

  Status push(char byte);
  const std::string& text() const { return text_; }

 private:
  enum class State {
    value,
    first_item,
    first_key,
    key,
    colon,
    after_value,
    string,
    escape,
    hex,
    word,
    number
  };

  Status step(char byte);
  Status begin_value(char byte);
  Status after_value(char byte);
  Status in_string(char byte);
  Status in_number(char byte);
  Status end_value();
  Status go(State state, bool allowed = true);

  State state_ = State::value;
  std::string closers_;  ///< Of the open containers.
  bool in_key_ = false;
  int hex_left_ = 0;
  std::string_view word_left_;
  std::string number_;
  std::string text_;
};

}  // namespace reprise::reply
