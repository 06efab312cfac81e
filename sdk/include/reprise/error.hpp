// Exceptions on either side of the ABI, and a code with a message across it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "plugin.h"
#include "sized.hpp"

namespace reprise::sdk {

/// Throw this to choose the status. Any other exception becomes REPRISE_FAILED.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& message, reprise_status status = REPRISE_FAILED)
      : std::runtime_error(message), status_(status) {}
  reprise_status status() const { return status_; }

 private:
  reprise_status status_;
};

/// Copies as much of `text` as fits, in whole characters.
template <std::size_t Size>
void copy_text(std::string_view text, char (&buffer)[Size]) {
  std::size_t length = std::min(text.size(), Size - 1);
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  buffer[text.copy(buffer, length)] = '\0';
}

/// The callee's side: runs `body`, and turns what it throws into a status and a message.
template <class Body>
reprise_status guarded(reprise_error* error, Body&& body) noexcept {
  try {
    body();
    return REPRISE_OK;
  } catch (const Failure& failure) {
    copy_text(failure.what(), error->message);
    return failure.status();
  } catch (const std::exception& exception) {
    copy_text(exception.what(), error->message);
  } catch (...) {
    copy_text("an exception of unknown type", error->message);
  }
  return REPRISE_FAILED;
}

/// The caller's side: calls `function(arguments..., &error)`, and throws Failure if it fails.
/// A null function, as read_sized gives for one that an older table lacks, is REPRISE_UNSUPPORTED.
template <class Function, class... Arguments>
void checked(Function function, Arguments... arguments) {
  if constexpr (std::is_pointer_v<Function>) {
    if (function == nullptr) {
      throw Failure("the host or a plugin lacks a function; update both", REPRISE_UNSUPPORTED);
    }
  }
  auto error = sized<reprise_error>();
  const reprise_status status = function(arguments..., &error);
  error.message[sizeof error.message - 1] = '\0';
  if (status != REPRISE_OK) throw Failure(error.message, status);
}

}  // namespace reprise::sdk
