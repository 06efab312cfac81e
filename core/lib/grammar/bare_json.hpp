// An object that is written like JSON, but with keys that need no quotes, and with a marker on both
// sides of a string, which has no escapes: {path:Qa "b"Q,lines:[1,2]}. A parser and the grammar
// both ask this one class what such bytes stand for, so they cannot disagree.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace reprise::grammar {

/// A key that has one of these bytes cannot be written bare.
inline constexpr std::string_view kNotInBareKeys = ":{}\n";

/// Starts after the object's opening brace. It knows only where keys and strings are, and leaves
/// all other judgement to whoever reads the JSON. The caller finds the markers.
class BareJson {
 public:
  /// What a byte stands for in JSON.
  enum class Meaning {
    bad,
    itself,
    content,    ///< A byte of a string or a key, which may need an escape.
    opens_key,  ///< A quote, and then content.
    ends_key    ///< A quote, and then itself.
  };

  Meaning push(char byte);
  /// Takes a marker. Returns whether it stands for a quote; if not, nothing has changed.
  bool push_marker();

  bool is_between_markers() const { return state_ == State::marked; }
  /// Whether it is in a string or a key that has JSON's own quotes, or single ones.
  bool is_between_quotes() const { return state_ == State::quoted || state_ == State::escape; }
  bool operator==(const BareJson&) const = default;

 private:
  enum class State : std::uint8_t { outside, key, marked, quoted, escape };

  Meaning push_outside(char byte);

  std::string open_ = "{";  ///< The brackets.
  State state_ = State::outside;
  char quote_ = 0;
  bool wants_key_ = true;
};

}  // namespace reprise::grammar
