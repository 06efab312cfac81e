// The vision encoder, as the scheduler sees it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/engine/model/picture.hpp"

namespace reprise {

/// What the model is fed for a picture's runs, one run after another.
struct Encoding {
  std::atomic<bool> done = false;  ///< Only then may the rest be read.
  std::vector<float> rows;         ///< An embedding for each token of the runs.
  /// For each run: empty if its tokens take the next positions in turn, or else kPositionAxes
  /// values for each token, which are added to the position at which the run starts.
  std::vector<std::vector<std::int32_t>> positions;
  std::string fault;  ///< Why there are no rows; empty on success.
};

class PictureEncoder {
 public:
  virtual ~PictureEncoder() = default;
  /// Returns at once. The work may be dropped once nobody holds the result.
  virtual std::shared_ptr<const Encoding> encode(const std::shared_ptr<const Picture>& picture) = 0;
  /// Returns 0, unless the model lets the tokens of a run see each other, so that no feed may end
  /// inside one. It then returns the length of the longest run. Capacity::step_tokens has that much
  /// room set aside, and the model has no recurrent state.
  virtual std::uint32_t whole_run_tokens() const = 0;
};

}  // namespace reprise
