#pragma once

#include <string>
#include <vector>

namespace reprise::log {

/// While one lives, the log writes nothing, and its warnings and errors are kept. One at a time.
class Capture {
 public:
  Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  std::vector<std::string> warnings() const;

 private:
  mutable std::vector<std::string> lines_;
};

}  // namespace reprise::log
