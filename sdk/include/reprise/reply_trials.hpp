// Helpers with which a reply format reads a template's exact spelling from the trials.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "reply_format.hpp"

namespace reprise::sdk::trials {

inline constexpr std::string_view kBlank = " \t\r\n";

/// `text` less the white space at its ends.
inline std::string_view bare(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kBlank) + 1);
  return text.substr(std::min(text.find_first_not_of(kBlank), text.size()));
}

/// `text` less all its white space.
inline std::string squeezed(std::string_view text) {
  std::string result(text);
  std::erase_if(result, [](char byte) { return kBlank.find(byte) != kBlank.npos; });
  return result;
}

/// Replaces a usual text by what the template has `written` there. Returns whether the two differ
/// only in white space.
inline bool adopt_spacing(std::string& usual, std::string_view written) {
  return squeezed(std::exchange(usual, written)) == squeezed(written);
}

/// What lies on both sides of a word's first occurrence. Both are empty if it is not found.
struct Around {
  std::string_view before;
  std::string_view after;
  bool found = false;
};

inline Around around(std::string_view text, std::string_view word) {
  const std::size_t place = text.find(word);
  if (place == text.npos) return {};
  return {text.substr(0, place), text.substr(place + word.size()), true};
}

/// A marker such as <x> or [x] and its partner </x> or [/x], each with the white space on its inner
/// side.
struct Enclosure {
  std::string_view opening;
  std::string_view closing;
};

/// The pair of which one ends `before` and the other starts `after`, if there is one.
inline std::optional<Enclosure> find_enclosure(std::string_view before, std::string_view after) {
  const std::size_t begin = before.find_last_of("<[");
  if (begin == before.npos) return {};
  const std::string_view open = bare(before.substr(begin));
  const bool is_ascii = std::ranges::all_of(open, [](char c) { return c > ' ' && c <= '~'; });
  if (!is_ascii || !open.ends_with(open.front() == '<' ? '>' : ']')) return {};
  const std::string close = std::string(open).insert(1, "/");
  if (!bare(after).starts_with(close)) return {};
  return Enclosure{before.substr(begin), after.substr(0, after.find(close) + close.size())};
}

/// Puts a call that has no markers yet between a pair.
inline void enclose(CallSyntax& calls, const Enclosure& markers) {
  calls.open = bare(markers.opening);
  calls.close = bare(markers.closing);
  calls.before_name.insert(0, markers.opening);
  calls.after_arguments += markers.closing;
}

/// The body of a call in a trial, without any markers, and the text on both sides of it.
struct CallBody {
  CallSyntax calls;
  std::string_view before;
  std::string_view after;
};

/// The trial's call, if it is a JSON object with "name" and then "arguments" or "parameters".
inline std::optional<CallBody> find_json_object(const ReplyTrials& trials) {
  const Around name = around(trials.one_call, REPRISE_TRIAL_TOOL);
  const std::size_t brace = name.before.rfind('{');
  const Around object = around(name.after, "{");
  const Around end = around(around(object.after, "}").after, "}");
  const std::string label = squeezed(object.before);
  if (brace == std::string_view::npos || !end.found || !bare(end.before).empty() ||
      squeezed(name.before.substr(brace)) != R"({"name":")" ||
      (label != R"(","arguments":)" && label != R"(","parameters":)")) {
    return {};
  }
  return CallBody{{.body = REPRISE_CALL_JSON_OBJECT,
                   .before_name = std::string(name.before.substr(brace)),
                   .after_name = std::string(object.before),
                   .after_arguments = std::string(end.before) + "}"},
                  name.before.substr(0, brace),
                  end.after};
}

/// Sets `most_calls` and `after_content` of calls whose other texts are the template's.
inline void find_placement(CallSyntax& calls, const ReplyTrials& trials) {
  const std::string start = calls.before_name + REPRISE_TRIAL_TOOL;
  const Around first_end =
      around(around(trials.two_calls, REPRISE_TRIAL_VALUE).after, calls.after_arguments);
  calls.most_calls = around(first_end.after, start).found ? 0 : 1;
  const std::string_view gap =
      around(around(trials.text_and_call, REPRISE_TRIAL_TEXT).after, start).before;
  calls.after_content = gap.substr(gap.find_last_not_of(kBlank) + 1);
}

}  // namespace reprise::sdk::trials
