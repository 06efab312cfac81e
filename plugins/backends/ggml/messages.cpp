#include "messages.hpp"

#include <cstdio>

#include "api.hpp"

namespace reprise::ggml {
namespace {

using Sink = std::function<void(bool, const std::string&)>;

thread_local ErrorWatch* current_watch = nullptr;

/// Never destroyed, because ggml reports from its own exit handlers.
Sink& message_sink() {
  static Sink& sink = *new Sink;
  return sink;
}

void pass_message(ggml_log_level level, const char* text, void* /*context*/) {
  std::string line = text;
  while (line.ends_with('\n')) line.pop_back();
  const bool is_error = level == GGML_LOG_LEVEL_ERROR;
  if (is_error && current_watch != nullptr) current_watch->note(line);
  if (!line.empty() && message_sink()) message_sink()(is_error, line);
}

/// ggml ends the process once this returns.
void before_abort(const char* message) {
  if (current_watch != nullptr && current_watch->lacks_memory()) throw AbortAverted(message);
  std::fprintf(stderr, "ggml: %s\n", message);
}

}  // namespace

void take_messages() {
  ggml_log_set(pass_message, nullptr);
  ggml_set_abort_callback(before_abort);
}

void set_message_sink(Sink sink) {
  if (!message_sink()) message_sink() = std::move(sink);
}

ErrorWatch::ErrorWatch() { current_watch = this; }

ErrorWatch::~ErrorWatch() { current_watch = nullptr; }

void ErrorWatch::note(std::string_view error) {
  has_errors_ = true;
  // In the words of CUDA, cuBLAS and Metal.
  for (const char* words : {"out of memory", "resource allocation failed", "ErrorOutOfMemory"}) {
    lacks_memory_ = lacks_memory_ || error.find(words) != std::string_view::npos;
  }
}

}  // namespace reprise::ggml
