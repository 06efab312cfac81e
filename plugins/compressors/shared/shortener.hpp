// Cuts the texts of one epoch's history, and follows what that does to the prompt's length.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <reprise/compressor.hpp>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "anchors.hpp"
#include "scorer.hpp"
#include "settings.hpp"

namespace reprise::compressors {

/// Messages from `first` up to `end`.
struct Range {
  std::size_t first = 0;
  std::size_t end = 0;
};

class Shortener {
 public:
  /// The share of a text that may stay; 1 or more leaves it whole.
  using Share = std::function<double(std::string_view text)>;

  /// Anchors come from the messages in `asking`.
  Shortener(sdk::History history, const Settings& settings, Scorer& scorer,
            std::vector<std::size_t> asking);

  /// Cuts each long text, the oldest first, until the prompt is no longer than `enough`. A text's
  /// share holds in bytes and in tokens. If the scorer fails, that text stays, with a warning.
  void sweep(Range range, const Share& share, std::int64_t enough);
  void drop(Range range);

  /// Estimates, since a template may spell a text otherwise.
  std::int64_t tokens() const { return total_; }
  bool has_failed() const { return !failed_.empty(); }

 private:
  using Place = std::pair<std::size_t, std::size_t>;  ///< A message, and a field of it.

  std::vector<sdk::Cut> cuts_at(Place place) const;
  std::string_view text_at(Place place) const;
  Query query_for(std::size_t message) const;
  void shorten(Place place, double share, const Words& seen);
  void note_words(Place place, Words& seen) const;

  sdk::History history_;
  const Settings& settings_;
  Scorer& scorer_;
  std::vector<std::size_t> asking_;
  std::map<Place, std::vector<sdk::Cut>> cuts_;  ///< Those of this epoch.
  std::set<Place> failed_;
  std::vector<std::int64_t> tokens_;  ///< By message.
  std::int64_t total_;
};

/// Whether any of its texts may be cut.
inline bool is_open(const reprise_message& message) {
  return message.role != REPRISE_ROLE_SYSTEM && message.dropped == 0;
}

inline std::span<const reprise_field* const> fields_of(const reprise_message& message) {
  return {message.fields, message.field_count};
}

}  // namespace reprise::compressors
