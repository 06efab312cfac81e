// What ggml logs. Some failures show nowhere else: Metal reports success for a graph whose commands
// failed, and CUDA ends the process when it is refused memory in the middle of one.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

namespace reprise::ggml {

/// Has ggml log to the sink and to ErrorWatch. api.hpp must be filled in.
void take_messages();

/// Main thread. The first sink stays. It is called from any thread, with a line at a time.
void set_message_sink(std::function<void(bool is_error, const std::string& line)> sink);

/// Thrown through ggml. Work that it had queued may still be running.
struct AbortAverted : std::runtime_error {
  using runtime_error::runtime_error;
};

/// While it lasts, it notes the errors that ggml logs on this thread. If ggml aborts after one that
/// tells of a lack of memory, the call throws AbortAverted instead. A thread has one at a time.
class ErrorWatch {
 public:
  ErrorWatch();
  ErrorWatch(const ErrorWatch&) = delete;
  ErrorWatch& operator=(const ErrorWatch&) = delete;
  ~ErrorWatch();

  void note(std::string_view error);
  bool has_errors() const { return has_errors_; }
  bool lacks_memory() const { return lacks_memory_; }

 private:
  bool has_errors_ = false;
  bool lacks_memory_ = false;
};

}  // namespace reprise::ggml
