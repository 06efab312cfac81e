#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/text/grammar/schema.hpp"
#include "core/text/grammar/string_lexer.hpp"

namespace reprise::grammar {

inline bool is_json_space(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

/// Follows one JSON value, and takes a byte only if the value can still be completed.
///
/// All alternatives of a schema agree on where strings and brackets are. So there is one stack,
/// and each level of it lists the shapes that are still possible: anyOf never multiplies states.
/// Copies are cheap. After a call that returns false, a matcher may only be assigned to.
class JsonMatcher {
 public:
  JsonMatcher() = default;
  /// The schema must outlive it.
  explicit JsonMatcher(const Schema& schema);

  bool push(char byte);
  /// The same, but it keeps to one value within `level` brackets: no string, and no space around.
  bool push_within(char byte, std::uint32_t level);
  /// Whether that value is complete. It ends a number.
  bool end_value(std::uint32_t level);
  /// The key being written must be one that the schema lists.
  void list_key() { listed_key_ = true; }
  /// Where a value starts: whether it may be a container of this kind that has rules of its own.
  bool expects_ruled(Shape::Kind kind) const;

  /// Between the characters of a string: how many more of any kind it takes. Nothing elsewhere, or
  /// if a listed string may be longer than that and `horizon` is too.
  std::optional<std::uint32_t> room(std::uint32_t horizon) const;
  /// True only if both take the same texts of up to `horizon` bytes.
  bool same_future(const JsonMatcher& other, std::uint32_t horizon) const;

 private:
  enum class Phase : std::uint8_t { value, first, key, colon, after, in_key, in_string, in_word };

  /// A shape that an open container may have.
  struct Candidate {
    const Shape* shape = nullptr;
    const Choice* value = nullptr;  ///< For the member being written.
    std::uint32_t missing = 0;      ///< Required properties.
  };

  /// An open container, or at level 0 the whole text. It is replaced, never changed.
  struct Frame {
    std::shared_ptr<const Frame> parent;
    std::uint32_t level = 0;
    std::uint32_t items = 0;
    KeySet keys;
    std::vector<Candidate> candidates;
  };

  bool enter(Phase phase);
  bool replace(Frame frame, Phase phase);
  bool fits(std::uint32_t depth) const { return depth <= kMaxValueDepth - frame_->level; }
  bool in_object() const;

  bool begin_value(char byte);
  bool begin_item();
  bool close(char byte);
  bool finish_value();
  bool push_word(char byte);
  bool end_word();
  bool push_string(char byte);

  bool takes_any_key() const;
  bool key_can_go_on() const;
  bool push_key(char byte);
  bool end_key();

  std::shared_ptr<const Frame> frame_;
  std::vector<const Shape*> live_;  ///< For the string or word being written.
  std::string text_;                ///< Of a key, a word, or a string that may be a listed one.
  std::uint32_t length_ = 0;        ///< Characters in a string; elsewhere, bytes of white space.
  Phase phase_ = Phase::value;
  StringLexer lexer_;
  bool listed_key_ = false;
};

}  // namespace reprise::grammar
