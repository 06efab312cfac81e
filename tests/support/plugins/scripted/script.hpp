// What the scripted backend says, from the files that tests/support/scripted.py writes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::scripted {

using Tokens = std::vector<std::int32_t>;

/// The files spell all text as lines of numbers: bytes, or token ids.
inline std::vector<Tokens> read_lines(const std::filesystem::path& path) {
  std::vector<Tokens> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream numbers(line);
    lines.emplace_back();
    for (std::int32_t number = 0; numbers >> number;) lines.back().push_back(number);
  }
  return lines;
}

inline std::string as_text(const Tokens& bytes) { return {bytes.begin(), bytes.end()}; }

/// Its lines: the milliseconds that a step takes; the text that opens a reply; the tokens to fall
/// back on, best first; then a cue and its reply, any number of times.
class Script {
 public:
  explicit Script(const std::filesystem::path& path) : lines_(read_lines(path)) {}

  int step_milliseconds() const { return lines_.at(0).at(0); }

  /// `text` spells `tokens`, and `ends` has the byte at which each of them ends.
  void fill(std::span<const std::int32_t> tokens, std::span<const std::size_t> ends,
            std::string_view text, std::span<float> logits) const {
    std::ranges::fill(logits, 0.0F);
    // Far enough apart that no temperature matters.
    float height = 1000;
    const auto favour = [&](std::int32_t token) {
      logits[token] = std::max(logits[token], height -= 50);
    };
    const std::string header = as_text(lines_.at(1));
    if (const std::size_t place = text.rfind(header); place != text.npos) {
      std::span<const std::int32_t> rest = reply_to(text.substr(0, place));
      const auto first = std::ranges::upper_bound(ends, place + header.size()) - ends.begin();
      // A token that the prompt or a constraint put in its way does not use up the script.
      for (const std::int32_t token : tokens.subspan(first)) {
        if (!rest.empty() && rest.front() == token) rest = rest.subspan(1);
      }
      if (!rest.empty()) favour(rest.front());
    }
    for (const std::int32_t token : lines_.at(2)) favour(token);
  }

 private:
  /// That of the cue which comes last in the prompt; of the empty one if there is no other.
  std::span<const std::int32_t> reply_to(std::string_view prompt) const {
    std::span<const std::int32_t> reply;
    std::size_t latest = 0;
    for (std::size_t line = 3; line + 1 < lines_.size(); line += 2) {
      const std::string cue = as_text(lines_[line]);
      const std::size_t place = cue.empty() ? 0 : prompt.rfind(cue);
      if (place == prompt.npos || place + cue.size() < latest) continue;
      latest = place + cue.size();
      reply = lines_[line + 1];
    }
    return reply;
  }

  std::vector<Tokens> lines_;
};

}  // namespace reprise::scripted
