// A vision tower, as the engine sees it.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "core/engine/model/picture.hpp"

namespace reprise {

struct Encoding {
  std::atomic<bool> done = false;  ///< Only then may the rest be read.
  std::vector<float> rows;         ///< One for each of the picture's tokens.
  std::string fault;               ///< Unless it is empty, there are no rows.
};

class PictureEncoder {
 public:
  virtual ~PictureEncoder() = default;
  /// Returns at once. The work is dropped if nobody holds the result by its turn.
  virtual std::shared_ptr<const Encoding> encode(const std::shared_ptr<const Picture>& picture) = 0;
};

}  // namespace reprise
