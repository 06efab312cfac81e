// Runs the reader that a reply format brings of its own, and keeps ReplyPart's promises whatever
// that reader does.
#pragma once

#include <reprise/reply_format.h>

#include <optional>
#include <string>

#include "core/chat/reply/answer_reader.hpp"
#include "core/chat/reply/json_scanner.hpp"
#include "core/lib/base/unicode.hpp"

namespace reprise::reply {

class PluginReader {
 public:
  /// Both must outlive it. `markup` reads the calls that the plugin leaves to the host. Throws
  /// Error if the plugin cannot open a reader.
  PluginReader(const CallContext& context, AnswerReader& markup);
  PluginReader(const PluginReader&) = delete;
  PluginReader& operator=(const PluginReader&) = delete;
  ~PluginReader();

  /// Takes the next of the reply's flagged bytes. If the plugin fails, the reply gets that as its
  /// `reader_fault`, and the rest is ignored.
  void push(char byte);
  void finish(bool cut_off);

  /// How many of the last bytes, flags aside, may yet turn out to be content.
  std::size_t undecided() const;
  bool in_call() const { return call_.has_value() || markup_.in_call(); }

 private:
  void read(std::string_view text, Token token = -1);
  void read_held_as_text();
  template <class Function, class Argument>
  void run(Function function, Argument argument);
  bool take(std::int32_t kind, std::string_view text);
  bool take_markup(std::int32_t kind, std::string_view text);
  void add_arguments(std::string_view json);
  bool end_call(bool is_whole);
  bool fail(const std::string& fault);

  const CallContext& context_;
  AnswerReader& markup_;
  const PluginHandle<reprise_reply_format>& format_;
  reprise_reply_reader* reader_ = nullptr;
  bool has_failed_ = false;
  std::string held_;  ///< The start of a character; or, after a flag, of an exact token.
  bool in_token_ = false;
  Utf8Recognizer character_;

  /// A call that the plugin has started.
  struct OpenCall {
    std::string name;
    JsonScanner arguments;
    JsonScanner::Status status = JsonScanner::Status::more;
    std::size_t sent = 0;  ///< Bytes of the arguments.
  };
  std::optional<OpenCall> call_;
  bool in_markup_ = false;
};

}  // namespace reprise::reply
