// From a reply's tokens to its text, up to a stop string.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/scheduler/stop_scope.hpp"
#include "core/lib/base/prefix.hpp"
#include "core/lib/base/unicode.hpp"

namespace reprise {

/// Turns tokens' bytes into the text of a reply. The text does not depend on how the bytes were
/// split: it is valid UTF-8, with one U+FFFD for each broken sequence, and it ends before the stop
/// string that is completed first.
class Detokenizer {
 public:
  /// Stop strings must be valid UTF-8. Empty ones are ignored. They count only within `scope`, if
  /// there is one, which must outlive this object. With `keeps_stop`, the text ends after the
  /// string.
  explicit Detokenizer(const std::vector<std::string>& stops = {}, StopScope* scope = nullptr,
                       bool keeps_stop = false);

  /// Takes the next token and its bytes. Returns the text that can no longer turn out to be part of
  /// a character or of a stop string.
  std::string write(Token token, std::string_view bytes);
  /// Returns what was being held back. No token may follow. `cut_off` is for the scope.
  std::string finish(bool cut_off = false);

  /// Returns the tokens that start in the text which was returned since the last call, with their
  /// places in that text. Tokens without bytes are left out.
  std::vector<TokenInText> take_tokens();

  /// A stop string has been met; later bytes are ignored.
  bool stopped() const { return stopped_; }
  /// That string, or empty.
  std::string_view stop() const {
    return std::string_view(text_).substr(stop_start_, stop_length_);
  }
  /// All that has been returned.
  std::string_view text() const { return std::string_view(text_).substr(0, released_); }
  /// How many leading tokens have some of their text in text().
  std::size_t tokens_begun() const;
  /// How many leading tokens have all of their text in text().
  std::size_t tokens_shown() const;

 private:
  void decode(Token token, std::string_view bytes);
  void mend_character();
  void append(std::string_view character);
  void search(StopScope::Step step);
  std::size_t stopped_end() const { return stop_start_ + (keeps_stop_ ? stop_length_ : 0); }
  std::string release(std::size_t end);

  std::vector<StreamMatcher> stops_;
  StopScope* scope_;
  bool keeps_stop_;
  std::string partial_;                ///< The start of a character.
  Utf8Recognizer recognizer_;          ///< It has taken `partial_`.
  std::vector<TokenInText> starting_;  ///< The tokens that start in the character being decoded.
  std::vector<TokenInText> untaken_;   ///< By their places in text_.
  std::size_t taken_ = 0;              ///< The bytes of text_ whose tokens have been taken.
  std::string text_;
  std::size_t searched_ = 0;
  std::size_t released_ = 0;
  std::vector<std::size_t> token_starts_;  ///< Offsets in text_.
  std::vector<std::size_t> token_ends_;
  bool stopped_ = false;
  std::size_t stop_start_ = 0;
  std::size_t stop_length_ = 0;
};

}  // namespace reprise
