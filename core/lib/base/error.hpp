// The exception whose message is meant for users.
#pragma once

#include <stdexcept>

namespace reprise {

/// A fault in what the user gave us. The message is one line: the thing, the cause, the way out.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace reprise
