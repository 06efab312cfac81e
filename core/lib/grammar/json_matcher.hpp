// Says, a byte at a time, whether a text can still become a JSON value of a schema. It counts
// lengths and items, so a large maxLength adds no states.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/lib/grammar/schema.hpp"
#include "core/lib/grammar/spelled_character.hpp"
#include "core/lib/grammar/string_lexer.hpp"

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
  /// Where a value starts: whether it may be of this kind; and whether of one with rules of its
  /// own.
  bool expects(Shape::Kind kind) const;
  bool expects_ruled(Shape::Kind kind) const;
  /// Whether the outermost object lists a property that it lacks so far, with this name or, unless
  /// `whole`, one that starts so.
  bool awaits(std::string_view name, bool whole) const;
  /// The key of that object's latest member.
  std::string_view last_key() const { return outermost().key; }

  /// Between the characters of a string: how many more of any kind it takes. Nothing elsewhere, or
  /// if a listed string or a pattern may take more than that, and `horizon` is more too.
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
    std::uint32_t next_rank = 0;    ///< Where keys keep an order: how far they have got.
  };

  /// A shape that the string or word being written may have.
  struct Live {
    const Shape* shape = nullptr;
    Pattern::State state = Pattern::kStart;
    auto operator<=>(const Live&) const = default;
  };

  /// An open container, or at level 0 the whole text. It is replaced, never changed.
  struct Frame {
    std::shared_ptr<const Frame> parent;
    std::uint32_t level = 0;
    std::uint32_t items = 0;
    KeySet keys;
    std::vector<Candidate> candidates;
    std::string key;  ///< The latest, at level 1 alone.
  };

  bool enter(Phase phase);
  bool replace(Frame frame, Phase phase);
  bool fits(std::uint32_t depth) const { return depth <= kMaxValueDepth - frame_->level; }
  bool in_object() const;
  const Frame& outermost() const;

  bool push_json(char byte);
  bool push_single_quoted(char byte);
  bool begin_value(char byte);
  bool begin_item();
  bool close(char byte);
  bool finish_value();
  bool push_word(char byte);
  bool end_word();
  bool push_string(char byte);
  bool follow_patterns(char byte, bool ends);

  bool may_come(const Candidate& candidate, const Property& property) const;
  bool takes_others(const Candidate& candidate) const;
  bool takes_any_key() const;
  bool key_can_go_on() const;
  bool push_key(char byte);
  bool end_key();

  std::shared_ptr<const Frame> frame_;
  std::vector<Live> live_;
  SpelledCharacter character_;  ///< Only while a pattern is live.
  std::string text_;            ///< Of a key, a word, or a string that may be a listed one.
  std::uint32_t length_ = 0;    ///< Characters in a string; elsewhere, bytes of white space.
  Phase phase_ = Phase::value;
  StringLexer lexer_;
  bool listed_key_ = false;
  /// A call's string may be in single quotes, and is then read as the JSON that it stands for.
  enum class Quotes : std::uint8_t { usual, single, single_after_backslash };
  Quotes quotes_ = Quotes::usual;
  bool is_answer_ = true;  ///< See Purpose.
};

}  // namespace reprise::grammar
