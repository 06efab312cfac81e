// Which known word a mistyped one stands for.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reprise {

/// Counts the slips that turn `meant` into `typed`: a letter that is left out, added, changed, or
/// swapped with the next. Case is no slip, nor is one of "-", "_" and "." for another, and stopping
/// after three letters or more is one. Returns nothing for more than `most`.
std::optional<int> count_slips(std::string_view typed, std::string_view meant, int most);

/// The most slips that leave a word of this length recognizable, from none to three.
int most_slips(std::size_t letters);

/// Returns the first of the `words` with the fewest slips, or nothing if none is recognizable in
/// `typed`. Leading dashes do not count.
std::optional<std::string> nearest_word(std::string_view typed,
                                        const std::vector<std::string>& words);

/// Does the same for dotted keys, whose tables may be left out or wrong.
std::optional<std::string> nearest_key(std::string_view typed,
                                       const std::vector<std::string>& keys);

}  // namespace reprise
