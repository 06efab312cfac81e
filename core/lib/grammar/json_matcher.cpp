#include "core/lib/grammar/json_matcher.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "core/lib/grammar/xml_value.hpp"

namespace reprise::grammar {
namespace {

using Kind = Shape::Kind;

/// An answer has room for a line break and an indent of four, but no more, so that a small model
/// must go on.
std::uint32_t most_spaces(std::uint32_t level, bool is_answer) {
  return is_answer ? 2 + 4 * level : 16 + 8 * level;
}

bool is_word_byte(char byte) {
  return std::isalnum(byte & 0xFF) != 0 || byte == '-' || byte == '+' || byte == '.';
}

bool is_listed(const Shape* shape) { return !shape->spellings.empty(); }

NumberRange::Fit fit_listed(const Shape& shape, const std::string& text) {
  const auto found = std::ranges::lower_bound(shape.spellings, text);
  if (found == shape.spellings.end() || !found->starts_with(text)) return NumberRange::Fit::never;
  return found->size() == text.size() ? NumberRange::Fit::complete : NumberRange::Fit::partial;
}

NumberRange::Fit fit_word(const Shape& shape, const std::string& text, bool is_answer) {
  if (!is_listed(&shape)) {
    // With its exponent masked, 1e-7 would become 1.
    const bool is_loose =
        !is_answer || (shape.numbers.bounded() && text.find_first_of("eE") != text.npos);
    return is_loose ? shape.numbers.fit_loosely(text) : shape.numbers.fit(text);
  }
  if (is_answer) return fit_listed(shape, text);
  // Only Python's spellings, which the parser reads wherever it reads JSON's.
  for (const auto& [theirs, ours] : {std::pair<std::string_view, std::string>("True", "true"),
                                     {"False", "false"},
                                     {"None", "null"}}) {
    if (!theirs.starts_with(text) || fit_listed(shape, ours) != NumberRange::Fit::complete)
      continue;
    return theirs == text ? NumberRange::Fit::complete : NumberRange::Fit::partial;
  }
  return fit_listed(shape, text);
}

auto first_property_from(const Shape& shape, std::string_view name) {
  return std::ranges::lower_bound(shape.properties, name, std::less<>(), &Property::name);
}

}  // namespace

JsonMatcher::JsonMatcher(const Schema& schema)
    : frame_(std::make_shared<const Frame>(Frame{.candidates = {{nullptr, schema.root}}})),
      is_answer_(schema.purpose == Purpose::answer) {}

bool JsonMatcher::enter(Phase phase) {
  phase_ = phase;
  length_ = 0;
  listed_key_ = false;
  text_.clear();
  return true;
}

bool JsonMatcher::replace(Frame frame, Phase phase) {
  if (frame.candidates.empty()) return false;
  frame_ = std::make_shared<const Frame>(std::move(frame));
  return enter(phase);
}

bool JsonMatcher::in_object() const {
  return frame_->candidates.front().shape->kind == Kind::object;
}

const JsonMatcher::Frame& JsonMatcher::outermost() const {
  const Frame* frame = frame_.get();
  while (frame->level > 1) frame = frame->parent.get();
  return *frame;
}

bool JsonMatcher::push(char byte) {
  if (quotes_ != Quotes::usual) return push_single_quoted(byte);
  if (byte != '\'' || is_answer_ || phase_ == Phase::in_string || phase_ == Phase::in_key) {
    return push_json(byte);
  }
  quotes_ = Quotes::single;
  return push_json('"');
}

bool JsonMatcher::push_single_quoted(char byte) {
  if (std::exchange(quotes_, Quotes::single) == Quotes::single_after_backslash) {
    return (byte == '\'' || push_json('\\')) && push_json(byte);
  }
  if (!lexer_.between_characters()) return push_json(byte);
  if (byte == '\\') {
    quotes_ = Quotes::single_after_backslash;
    return JsonMatcher(*this).push_json('\\') || JsonMatcher(*this).push_json('\'');
  }
  if (byte != '\'') return (byte != '"' || push_json('\\')) && push_json(byte);
  quotes_ = Quotes::usual;
  return push_json('"');
}

bool JsonMatcher::push_json(char byte) {
  if (phase_ == Phase::in_string) return push_string(byte);
  if (phase_ == Phase::in_key) return push_key(byte);
  if (phase_ == Phase::in_word) {
    if (is_word_byte(byte)) return push_word(byte);
    if (!end_word()) return false;
  }
  if (is_json_space(byte))
    return frame_->level > 0 && ++length_ <= most_spaces(frame_->level, is_answer_);
  if (phase_ == Phase::value) return begin_value(byte);
  if (phase_ == Phase::colon) return byte == ':' && enter(Phase::value);
  if (frame_->level == 0) return false;
  if (phase_ != Phase::key && (byte == '}' || byte == ']')) return close(byte);
  if (phase_ == Phase::after) {
    return byte == ',' && (in_object() ? enter(Phase::key) && key_can_go_on() : begin_item());
  }
  if (in_object()) return byte == '"' && enter(Phase::in_key) && key_can_go_on();
  return begin_item() && begin_value(byte);
}

bool JsonMatcher::push_within(char byte, std::uint32_t level) {
  if (frame_->level == level) {
    const bool goes_on = phase_ == Phase::in_word && is_word_byte(byte);
    if (!goes_on && (phase_ != Phase::value || is_json_space(byte) || byte == '"' || byte == '\''))
      return false;
  }
  return push(byte);
}

bool JsonMatcher::end_value(std::uint32_t level) {
  return frame_->level == level && (phase_ == Phase::in_word ? end_word() : phase_ == Phase::after);
}

bool JsonMatcher::begin_value(char byte) {
  const Kind kind = byte == '"'   ? Kind::string
                    : byte == '[' ? Kind::array
                    : byte == '{' ? Kind::object
                                  : Kind::word;
  if (kind == Kind::word && !is_word_byte(byte)) return false;
  for (const Candidate& candidate : frame_->candidates) {
    for (const Shape* shape : candidate.value->shapes) {
      if (shape->kind == kind && fits(shape->depth)) live_.push_back({shape});
    }
  }
  std::ranges::sort(live_);
  live_.erase(std::unique(live_.begin(), live_.end()), live_.end());
  if (live_.empty()) return false;
  if (kind == Kind::string) return enter(Phase::in_string);
  if (kind == Kind::word) return enter(Phase::in_word) && push_word(byte);
  Frame frame{frame_, frame_->level + 1};
  for (const Live& one : live_)
    frame.candidates.push_back({one.shape, nullptr, one.shape->required});
  live_.clear();
  return replace(std::move(frame), Phase::first);
}

bool JsonMatcher::begin_item() {
  Frame frame{frame_->parent, frame_->level, frame_->items + 1};
  for (const Candidate& candidate : frame_->candidates) {
    const Choice* item = candidate.shape->item(frame_->items);
    if (frame.items > candidate.shape->count.max || !fits(item->depth)) continue;
    frame.candidates.push_back({candidate.shape, item});
  }
  return replace(std::move(frame), Phase::value);
}

bool JsonMatcher::close(char byte) {
  if (in_object() != (byte == '}')) return false;
  for (const Candidate& candidate : frame_->candidates) {
    if (candidate.missing > 0 || frame_->items < candidate.shape->count.min) continue;
    live_.push_back({candidate.shape});
  }
  frame_ = std::shared_ptr(frame_->parent);
  return finish_value();
}

/// A value has ended as any of `live_`. Its container goes on as those shapes that expected one.
bool JsonMatcher::finish_value() {
  if (live_.empty()) return false;
  if (frame_->candidates.size() > 1) {
    Frame frame = *frame_;
    std::erase_if(frame.candidates, [this](const Candidate& candidate) {
      return std::ranges::none_of(candidate.value->shapes, [this](const Shape* shape) {
        return std::ranges::binary_search(live_, shape, {}, &Live::shape);
      });
    });
    replace(std::move(frame), Phase::after);
  }
  live_.clear();
  return enter(Phase::after);
}

bool JsonMatcher::push_word(char byte) {
  text_ += byte;
  std::erase_if(live_, [this](const Live& one) {
    return fit_word(*one.shape, text_, is_answer_) == NumberRange::Fit::never;
  });
  return !live_.empty();
}

bool JsonMatcher::end_word() {
  std::erase_if(live_, [this](const Live& one) {
    return fit_word(*one.shape, text_, is_answer_) != NumberRange::Fit::complete;
  });
  return finish_value();
}

bool JsonMatcher::push_string(char byte) {
  const bool starts = lexer_.between_characters();
  // In a call, the parser reads a raw line break or tab as its escape.
  if (starts && !is_answer_ && (byte == '\n' || byte == '\t')) {
    return push_string('\\') && push_string(byte == '\n' ? 'n' : 't');
  }
  const bool ends = byte == '"' && starts;
  if (!ends && starts) ++length_;
  if (!ends && !lexer_.push(byte)) return false;
  text_ += byte;
  std::erase_if(live_, [&](const Live& one) {
    if (is_listed(one.shape)) return fit_listed(*one.shape, text_) == NumberRange::Fit::never;
    return length_ > one.shape->count.max || (ends && length_ < one.shape->count.min);
  });
  if (std::ranges::none_of(live_, is_listed, &Live::shape)) text_.clear();
  return follow_patterns(byte, ends) && (!ends || finish_value());
}

/// Returns whether any shape is left.
bool JsonMatcher::follow_patterns(char byte, bool ends) {
  const auto has_pattern = [](const Live& one) { return one.shape->pattern != nullptr; };
  if (std::ranges::none_of(live_, has_pattern)) {
    character_ = {};
    return !live_.empty();
  }
  if (!ends) character_.push(byte);
  const bool is_whole = lexer_.between_characters();
  const std::array<CodeRange, 2> codes = character_.codes();
  for (Live& one : live_) {
    if (has_pattern(one) && is_whole && !ends) {
      one.state = one.shape->pattern->after(one.state, codes.front().first);
    }
  }
  std::erase_if(live_, [&](const Live& one) {
    const Pattern* pattern = one.shape->pattern;
    if (pattern == nullptr) return false;
    if (is_whole)
      return ends ? !pattern->accepts(one.state) : !pattern->can_finish(one.state, length_);
    const auto is_taken = [&](CodeRange range) {
      return pattern->can_take(one.state, range, length_);
    };
    return character_.is_backslash() ? std::ranges::none_of(kEscapedCodes, is_taken)
                                     : std::ranges::none_of(codes, is_taken);
  });
  if (is_whole) character_ = {};
  return !live_.empty();
}

bool JsonMatcher::may_come(const Candidate& candidate, const Property& property) const {
  return fits(property.value->depth) && property.earliest <= candidate.next_rank &&
         candidate.next_rank <= property.rank;
}

/// Where keys keep an order, those that the schema does not list come last.
bool JsonMatcher::takes_others(const Candidate& candidate) const {
  return fits(candidate.shape->rest->depth) && (!is_answer_ || candidate.missing == 0);
}

bool JsonMatcher::takes_any_key() const {
  return !listed_key_ && std::ranges::any_of(frame_->candidates, [this](const Candidate& next) {
    return takes_others(next);
  });
}

bool JsonMatcher::key_can_go_on() const {
  if (takes_any_key()) return true;
  for (const Candidate& candidate : frame_->candidates) {
    auto property = first_property_from(*candidate.shape, text_);
    const auto end = candidate.shape->properties.end();
    for (; property != end && property->name.starts_with(text_); ++property) {
      if (may_come(candidate, *property) && !frame_->keys.contains(property->hash)) return true;
    }
  }
  return false;
}

bool JsonMatcher::push_key(char byte) {
  if (byte == '"' && lexer_.between_characters()) return end_key();
  // With one spelling for each key, none can come twice or pass for an additional property.
  if (lexer_.after_backslash() && (byte == 'u' || byte == '/')) list_key();
  text_ += byte;
  return lexer_.push(byte) && key_can_go_on();
}

bool JsonMatcher::end_key() {
  const KeySet::Hash hash = KeySet::hash(text_);
  if (frame_->keys.contains(hash)) return false;
  Frame frame{frame_->parent, frame_->level, 0, frame_->keys};
  for (Candidate candidate : frame_->candidates) {
    const auto property = first_property_from(*candidate.shape, text_);
    const bool listed = property != candidate.shape->properties.end() && property->name == text_;
    if (listed ? !may_come(candidate, *property) : listed_key_ || !takes_others(candidate))
      continue;
    candidate.value = listed ? property->value : candidate.shape->rest;
    if (listed && property->required) --candidate.missing;
    if (is_answer_) candidate.next_rank = listed ? property->rank + 1 : kUnlimited;
    frame.candidates.push_back(candidate);
  }
  if (frame.level == 1) frame.key = text_;
  frame.keys.insert(hash);
  return replace(std::move(frame), Phase::colon);
}

bool JsonMatcher::awaits(std::string_view name, bool whole) const {
  const Frame& frame = outermost();
  for (const Candidate& candidate : frame.candidates) {
    const auto end = candidate.shape->properties.end();
    auto property = first_property_from(*candidate.shape, name);
    for (; property != end && property->name.starts_with(name); ++property) {
      if (whole && property->name != name) break;
      if (property->value->depth < kMaxValueDepth && !frame.keys.contains(property->hash) &&
          is_plain_name(property->name))
        return true;
    }
  }
  return false;
}

bool JsonMatcher::expects(Kind kind) const {
  return std::ranges::any_of(frame_->candidates, [kind](const Candidate& candidate) {
    return std::ranges::count(candidate.value->shapes, kind, &Shape::kind) > 0;
  });
}

bool JsonMatcher::expects_ruled(Kind kind) const {
  return std::ranges::any_of(frame_->candidates, [kind](const Candidate& candidate) {
    return !candidate.value->anything &&
           std::ranges::count(candidate.value->shapes, kind, &Shape::kind) > 0;
  });
}

std::optional<std::uint32_t> JsonMatcher::room(std::uint32_t horizon) const {
  if (!lexer_.between_characters() || quotes_ != Quotes::usual) return {};
  if (phase_ == Phase::in_key && takes_any_key()) return kUnlimited;
  if (phase_ != Phase::in_string) return {};
  std::uint32_t most = 0;
  bool is_choosy = false;
  for (const auto& [shape, state] : live_) {
    if (is_listed(shape) || (shape->pattern != nullptr && !shape->pattern->is_settled(state))) {
      is_choosy = true;
    } else {
      most = std::max(most, shape->count.max - length_);
    }
  }
  if (most < horizon && is_choosy) return {};
  return most;
}

bool JsonMatcher::same_future(const JsonMatcher& other, std::uint32_t horizon) const {
  if (frame_ != other.frame_ || phase_ != other.phase_ || live_ != other.live_ ||
      text_ != other.text_ || character_ != other.character_ || lexer_ != other.lexer_ ||
      listed_key_ != other.listed_key_ || quotes_ != other.quotes_) {
    return false;
  }
  if (length_ == other.length_) return true;
  const std::uint32_t shorter = std::min(length_, other.length_);
  const std::uint32_t longer = std::max(length_, other.length_);
  return phase_ == Phase::in_string && std::ranges::all_of(live_, [&](const Live& one) {
           const Shape& shape = *one.shape;
           const std::uint32_t way = shape.pattern != nullptr ? shape.pattern->longest_way() : 0;
           return shorter >= shape.count.min && shape.count.max - longer >= horizon + way;
         });
}

}  // namespace reprise::grammar
