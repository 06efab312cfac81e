// What BERT does to a text before it is split into words.
#pragma once

#include <string>
#include <string_view>

namespace reprise::wordpiece {

/// The steps are taken in this order.
struct Normalizer {
  /// Drops what cannot be printed, stray bytes and U+FFFD, and makes all white space a space.
  bool cleans = false;
  bool isolates_ideographs = false;  ///< Puts a space on either side of each CJK ideograph.
  bool strips_accents = false;
  bool lowers_case = false;

  std::string operator()(std::string_view text) const;
};

}  // namespace reprise::wordpiece
