// A whole reply as a graph over bytes: text, markers, names, and places where a schema takes over.
// So a marker may be one token or several. For a JSON value alone, JsonMatcher is enough.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/lib/grammar/bare_json.hpp"
#include "core/lib/grammar/json_matcher.hpp"
#include "core/lib/grammar/xml_value.hpp"

namespace reprise::grammar {

inline constexpr std::uint32_t kMaxXmlKeyLength = 64;

struct Place;

/// Where the ends of an XML value lead; see XmlValueEnd.
struct XmlExits {
  XmlTags tags;
  const Place* ending = nullptr;  ///< While one is being spelled.
  const Place* key = nullptr;
  const Place* json = nullptr;  ///< These two are the readings of a value.
  const Place* string = nullptr;
  const Place* after_function = nullptr;
  const Place* after_call = nullptr;
};

struct Place {
  /// Which bytes go to the matcher. It reads XML arguments and plain text too: as the JSON that
  /// they stand for.
  enum class Reads { nothing, json, bare_json, text, xml_key, xml_string, xml_json, xml_ending };
  enum class Arrival {
    plain,
    decides,  ///< A marker is complete, so no other reading of the reply goes on.
    refused   ///< The marker may not be completed.
  };

  struct Edge {
    char byte = 0;
    const Place* to = nullptr;
    std::string_view json;  ///< The matcher must take this.
  };

  /// Out of a place that reads JSON, they are open only once the value is complete.
  std::vector<Edge> edges;
  std::vector<const Place*> also;    ///< Their edges count as its own. They form no cycle.
  const Place* otherwise = nullptr;  ///< For a byte without an edge: this is free text.
  Reads reads = Reads::nothing;
  Arrival arrival = Arrival::plain;
  const Schema* schema = nullptr;  ///< Unless it is null, arriving starts a matcher for it.
  std::string_view json;           ///< On arrival, the matcher must take this.
  bool may_end = false;
  bool reasoning = false;
  /// Where a call may begin and text may not: where a model goes on that wants text. See
  /// Constraint::fallback.
  const Place* fallback = nullptr;
  /// For a place that reads a JSON object which no marker follows: where its last brace leads.
  const Place* after_object = nullptr;
  const Place* begins_text = nullptr;  ///< Any byte may be the first that this place reads.
  const XmlExits* exits = nullptr;     ///< For a place that reads an XML value or its end.
  /// For bare JSON: the marker around a string. No text has its first byte.
  std::string_view quote;
};

struct Automaton {
  const Place* start = nullptr;
  /// Unless `text` is null, a parser follows the reply too, and says when to move between
  /// these places, since only it knows Markdown, and where a call ends that no schema holds.
  const Place* text = nullptr;
  const Place* code = nullptr;       ///< Text in which no call can begin.
  const Place* unchecked = nullptr;  ///< The rest of such a call.
  const Place* last = nullptr;       ///< After any call, if only one may come; else null.
  XmlExits exits;
  std::string quote;  ///< What Place::quote points to.
  std::deque<Place> places;
  std::vector<std::unique_ptr<const Schema>> schemas;
};

/// One reading of the reply so far.
struct Reading {
  const Place* place = nullptr;
  JsonMatcher matcher;
  /// The characters of an XML key; or the bytes of a value, of an ending or of a quote.
  std::uint32_t progress = 0;
  XmlValueEnd value_end;
  BareJson bare;
  /// Until an XML string has more than white space: whether it may not start with [ and with {,
  /// since the parser would then take it for an array or an object.
  bool bars_array = false;
  bool bars_object = false;

  bool is_free() const;
  bool may_end() const;
  /// That of its place, or of one that it is also at; or null.
  const Place* fallback() const;
  /// How many more characters of any kind it takes, as JsonMatcher::room counts them.
  std::optional<std::uint32_t> room(std::uint32_t horizon) const;
  bool same_future(const Reading& other, std::uint32_t horizon) const;
};

/// The readings that are still possible; seldom more than two. It reuses their memory.
class Readings {
 public:
  Readings() = default;
  explicit Readings(const Reading& only) : slots_{only}, size_(1) {}

  const Reading* begin() const { return slots_.data(); }
  const Reading* end() const { return slots_.data() + size_; }

  /// Becomes what `before`, another object, is after `byte`. False if no reading takes it.
  bool advance(const Readings& before, char byte);

 private:
  Reading& propose(const Reading& from);
  void arrive(const Place& place, std::string_view json);
  void read_value(const Reading& from, char byte);
  void read_ending(Reading reading, XmlValueEnd::Ending ending);
  void leave(const Reading& from, const Place& place, char byte);

  std::vector<Reading> slots_;
  std::size_t size_ = 0;
  bool decided_ = false;
};

}  // namespace reprise::grammar
