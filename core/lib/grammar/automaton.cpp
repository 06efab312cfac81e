#include "core/lib/grammar/automaton.hpp"

#include <algorithm>

#include "core/lib/base/unicode.hpp"

namespace reprise::grammar {
namespace {

using Reads = Place::Reads;

bool push_all(JsonMatcher& matcher, std::string_view json) {
  return std::ranges::all_of(json, [&](char byte) { return matcher.push(byte); });
}

/// A byte of raw text, as the inside of a JSON string spells it.
bool push_raw(JsonMatcher& matcher, char byte) {
  if (byte == '"' || byte == '\\') return matcher.push('\\') && matcher.push(byte);
  if (static_cast<unsigned char>(byte) >= 0x20) return matcher.push(byte);
  constexpr std::string_view kNamed = "\b\f\n\r\t";
  if (const std::size_t index = kNamed.find(byte); index != kNamed.npos) {
    return matcher.push('\\') && matcher.push("bfnrt"[index]);
  }
  return push_all(matcher, "\\u00") && matcher.push("01"[byte / 16]) &&
         matcher.push("0123456789abcdef"[byte % 16]);
}

bool read_xml_key(Reading& reading, char byte) {
  // The parser trims a key, so only listed ones may hold white space.
  if (static_cast<unsigned char>(byte) <= ' ') reading.matcher.list_key();
  if (!is_continuation_byte(byte)) ++reading.progress;
  // The edges out of a key are the first byte of the tag that closes it.
  const bool closes = byte == reading.place->edges.front().byte;
  return byte != '>' && !closes && reading.progress <= kMaxXmlKeyLength &&
         push_raw(reading.matcher, byte);
}

bool read_xml_value(Reading& reading, char byte) {
  reading.progress = 1;
  if (reading.place->reads == Reads::xml_json) return reading.matcher.push_within(byte, 1);
  if ((reading.bars_array && byte == '[') || (reading.bars_object && byte == '{')) {
    if (reading.matcher.room(1).value_or(0) > 0) return false;
  }
  if (!is_json_space(byte)) reading.bars_array = reading.bars_object = false;
  return push_raw(reading.matcher, byte);
}

/// Tells the matcher that the value is over. The parser takes an empty one that cannot be a string
/// for null.
bool end_xml_value(Reading& reading) {
  if (reading.place->reads == Reads::xml_string) return reading.matcher.push('"');
  if (reading.progress == 0 &&
      (reading.matcher.expects(Shape::Kind::string) || !push_all(reading.matcher, "null"))) {
    return false;
  }
  return reading.matcher.end_value(1);
}

bool would_take(JsonMatcher matcher, std::string_view json) { return push_all(matcher, json); }

class MatcherContext final : public XmlContext {
 public:
  explicit MatcherContext(const Reading& reading) : reading_(reading) {}

  const XmlTags& tags() const override { return reading_.place->exits->tags; }
  bool awaits(std::string_view name, bool whole) const override {
    return reading_.matcher.awaits(name, whole);
  }

 private:
  const Reading& reading_;
};

bool read_bare_json(Reading& reading, char byte) {
  using Meaning = BareJson::Meaning;
  JsonMatcher& matcher = reading.matcher;
  const std::string_view quote = reading.place->quote;
  if (reading.progress > 0 || byte == quote.front()) {
    if (byte != quote[reading.progress]) return false;
    if (reading.progress == 0 && !(reading.bare.push_marker() && matcher.push('"'))) return false;
    reading.progress = (reading.progress + 1) % quote.size();
    return true;
  }
  const Meaning meaning = reading.bare.push(byte);
  if (meaning == Meaning::bad || reading.bare.is_between_quotes()) return false;
  if ((meaning == Meaning::opens_key || meaning == Meaning::ends_key) && !matcher.push('"'))
    return false;
  const bool is_content = meaning == Meaning::content || meaning == Meaning::opens_key;
  return is_content ? push_raw(matcher, byte) : matcher.push(byte);
}

bool read_byte(Reading& reading, char byte) {
  if (reading.place->reads == Reads::bare_json) return read_bare_json(reading, byte);
  if (reading.place->reads == Reads::json) return reading.matcher.push(byte);
  if (reading.place->reads == Reads::xml_key) return read_xml_key(reading, byte);
  return push_raw(reading.matcher, byte);
}

/// Whether what the place reads may stop here.
bool end_reading(Reading& reading) {
  switch (reading.place->reads) {
    case Reads::json:
    case Reads::bare_json:
      return reading.matcher.end_value(0);
    case Reads::text:
      return reading.matcher.push('"');
    case Reads::xml_key:
      return reading.progress > 0;
    default:
      return true;
  }
}

template <class Test>
bool holds_for_any(const Place& place, const Test& test) {
  return test(place) || std::ranges::any_of(place.also, [&](const Place* other) {
           return holds_for_any(*other, test);
         });
}

}  // namespace

bool Reading::is_free() const {
  return holds_for_any(*place, [](const Place& next) { return next.otherwise != nullptr; });
}

const Place* Reading::fallback() const {
  const Place* found = nullptr;
  holds_for_any(*place, [&](const Place& next) { return (found = next.fallback) != nullptr; });
  return found;
}

bool Reading::may_end() const {
  Reading ended = *this;
  return holds_for_any(*place, [](const Place& next) { return next.may_end; }) &&
         end_reading(ended);
}

std::optional<std::uint32_t> Reading::room(std::uint32_t horizon) const {
  if (place->reads == Reads::nothing || place->reads == Reads::xml_ending) return {};
  if (place->reads == Reads::bare_json && (progress > 0 || !bare.is_between_markers())) return {};
  const std::optional<std::uint32_t> characters = matcher.room(horizon);
  return characters && place->reads == Reads::xml_key ? kMaxXmlKeyLength - progress : characters;
}

bool Reading::same_future(const Reading& other, std::uint32_t horizon) const {
  return place == other.place && progress == other.progress && value_end == other.value_end &&
         bare == other.bare && bars_array == other.bars_array && bars_object == other.bars_object &&
         matcher.same_future(other.matcher, horizon);
}

Reading& Readings::propose(const Reading& from) {
  if (size_ == slots_.size()) slots_.emplace_back();
  return slots_[size_] = from;
}

/// Keeps the proposed reading, if it can go on at `place`.
void Readings::arrive(const Place& place, std::string_view json) {
  if (decided_) return;
  Reading& reading = slots_[size_];
  reading.place = &place;
  reading.progress = 0;
  if (place.reads == Reads::bare_json) reading.bare = {};
  if (!push_all(reading.matcher, json)) return;
  if (place.schema != nullptr) reading.matcher = JsonMatcher(*place.schema);
  reading.value_end = XmlValueEnd(place.exits != nullptr ? reading.matcher.last_key() : "");
  const bool is_string = place.reads == Reads::xml_string;
  reading.bars_array = is_string && reading.matcher.expects_ruled(Shape::Kind::array);
  reading.bars_object = is_string && reading.matcher.expects_ruled(Shape::Kind::object);
  if (!push_all(reading.matcher, place.json)) return;

  if (place.arrival != Place::Arrival::plain) {
    decided_ = true;
    std::swap(slots_.front(), reading);
    size_ = place.arrival == Place::Arrival::decides ? 1 : 0;
  } else if (std::ranges::count(*this, &place, &Reading::place) == 0) {
    // An XML value may be both JSON and a string. The first reading wins, as in the parser.
    ++size_;
  }
}

/// The byte may be the value's, or the first of its ending. Where the parser sees an ending, only
/// the reading that began it there goes on.
void Readings::read_value(const Reading& from, char byte) {
  Reading& next = propose(from);
  const MatcherContext context(from);
  if (next.value_end.skips(byte, context)) {
    ++size_;
    return;
  }
  const XmlValueEnd::Ending ending = next.value_end.push(byte, context);
  if (from.place->reads == Reads::xml_ending) return read_ending(next, ending);
  if (ending.complete) return;
  // The line break before a tag is the ending's too.
  const std::string& held = next.value_end.held();
  std::optional<Reading> ended;
  const bool starts_tag = context.tags().is_lead(byte) && !(held.size() == 2 && held[0] == '\n');
  if (held.ends_with(byte) && (byte == '\n' || starts_tag)) ended = next;
  if (read_xml_value(next, byte)) ++size_;
  if (!ended || !end_xml_value(*ended)) return;
  ended->place = from.place->exits->ending;
  ended->progress = 0;
  read_ending(*ended, ending);
}

void Readings::read_ending(Reading reading, XmlValueEnd::Ending ending) {
  using End = XmlValueEnd;
  const std::string_view held = reading.value_end.held();
  if (++reading.progress > held.size() || (ending.complete && reading.progress < held.size()))
    return;
  if (!ending.complete) {
    const std::string_view own = held.substr(held.size() - reading.progress);
    const unsigned tags = reading.value_end.ending_in(own, MatcherContext(reading)).tags;
    const unsigned closing = End::kFunctionClosed | End::kCallClosed;
    if (((tags & ~closing) != 0 && would_take(reading.matcher, ",\"")) ||
        ((tags & closing) != 0 && would_take(reading.matcher, "}"))) {
      propose(reading);
      ++size_;
    }
    return;
  }
  const XmlExits& exits = *reading.place->exits;
  propose(reading);
  if (ending.tags == End::kNextParameter) return arrive(*exits.key, ",\"");
  if (ending.tags == End::kFunctionClosed) return arrive(*exits.after_function, "}");
  if (ending.tags == End::kCallClosed) return arrive(*exits.after_call, "}");
  const std::string member =
      ",\"" + std::string(reading.value_end.awaited_name(exits.tags)) + "\":";
  arrive(*exits.json, member);
  propose(reading);
  arrive(*exits.string, member);
}

void Readings::leave(const Reading& from, const Place& place, char byte) {
  bool has_edge = false;
  for (const Place::Edge& edge : place.edges) {
    if (edge.byte != byte) continue;
    has_edge = true;
    if (end_reading(propose(from))) arrive(*edge.to, edge.json);
  }
  if (!has_edge && place.otherwise != nullptr) {
    propose(from);
    arrive(*place.otherwise, {});
  }
  if (place.begins_text != nullptr && !decided_) {
    Reading& text = propose({place.begins_text, JsonMatcher(*place.begins_text->schema)});
    if (text.matcher.push('"') && read_byte(text, byte)) ++size_;
  }
  for (const Place* other : place.also) leave(from, *other, byte);
}

bool Readings::advance(const Readings& before, char byte) {
  size_ = 0;
  decided_ = false;
  for (const Reading& from : before) {
    if (decided_) break;
    if (from.place->exits != nullptr) {
      read_value(from, byte);
    } else if (from.place->reads != Reads::nothing && read_byte(propose(from), byte)) {
      const Place* after = byte == '}' ? from.place->after_object : nullptr;
      if (after != nullptr && JsonMatcher(slots_[size_].matcher).end_value(0)) {
        arrive(*after, {});
      } else {
        ++size_;
      }
    }
    leave(from, *from.place, byte);
  }
  return size_ > 0;
}

}  // namespace reprise::grammar
