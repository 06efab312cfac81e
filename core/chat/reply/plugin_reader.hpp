// Runs the reader that a reply format brings of its own, and keeps ReplyPart's promises whatever
// that reader does.
#pragma once

#include <reprise/reply_format.h>

#include <optional>
#include <string>

#include "core/chat/reply/call_context.hpp"
#include "core/lib/base/unicode.hpp"

namespace reprise::reply {

class PluginReader {
 public:
  /// The context must outlive it. Throws Error if the plugin cannot open a reader.
  explicit PluginReader(const CallContext& context);
  PluginReader(const PluginReader&) = delete;
  PluginReader& operator=(const PluginReader&) = delete;
  ~PluginReader();

  /// Takes the next of the reply's flagged bytes. If the plugin fails, the reply gets that as its
  /// `reader_fault`, and the rest is ignored.
  void push(char byte);
  void finish(bool cut_off);

  /// How many of the last bytes, flags aside, may yet turn out to be content.
  std::size_t undecided() const;
  bool in_call() const { return call_.has_value(); }

 private:
  void read(std::string_view text, Token token = -1);
  void read_held_as_text();
  template <class Function, class Argument>
  void run(Function function, Argument argument);
  bool take(std::int32_t kind, std::string_view text);
  void add_arguments(std::string_view json);
  bool end_call(bool is_whole);
  bool fail(const std::string& fault);

  const CallContext& context_;
  const PluginHandle<reprise_reply_format>& format_;
  reprise_reply_reader* reader_ = nullptr;
  bool has_failed_ = false;
  std::string held_;  ///< The start of a character; or, after a flag, of an exact token.
  bool in_token_ = false;
  Utf8Recognizer character_;
  std::optional<ToolCall> call_;  ///< The one that has been started.
  std::size_t sent_ = 0;          ///< Bytes of its arguments.
};

}  // namespace reprise::reply
