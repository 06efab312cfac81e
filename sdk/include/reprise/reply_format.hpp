// The base classes of a reply format. reply_format.h has the contract, and reply_trials.hpp helps
// to read a template's spelling from the trials.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plugin.hpp"
#include "reply_format.h"

namespace reprise::sdk {

/// See reprise_reply_trials. A trial that the host does not know of is empty.
struct ReplyTrials {
  std::string_view header;
  std::string_view one_call;
  std::string_view two_calls;
  std::string_view text_and_call;
  std::string_view reasoning;
};

/// See reprise_call_syntax.
struct CallSyntax {
  std::int32_t body = 0;
  std::uint32_t leniencies = 0;
  std::string open;
  std::string close;
  std::string before_name;
  std::string after_name;
  std::string before_key;
  std::string after_key;
  std::string after_value;
  std::string after_arguments;
  std::string after_content;
  std::vector<std::string> argument_keys;
  std::uint64_t most_calls = 0;
  std::string quote;
  std::string before_recipient;
  std::string after_recipient;
};

/// See reprise_reply_syntax.
struct ReplySyntax {
  std::int32_t fit = 0;
  bool has_reader = false;
  std::optional<CallSyntax> calls;
  std::optional<CallSyntax> other_calls;
  std::string before_reasoning;
  std::string after_reasoning;
  std::string before_text;
  std::vector<std::string> tokens;
  std::vector<std::string> end_tokens;
  std::string switch_variable;
  std::string effort_variable;
  std::string reasoning_key;
};

/// See reprise_reply_setup.
struct ReplySetup {
  std::vector<std::string> tools;
  std::int32_t start = REPRISE_REPLY_AT_START;
};

/// See reprise_reply_piece. The text is valid for the call.
struct ReplyPiece {
  std::string_view text;
  std::int32_t token = -1;

  /// Whether it is the token of that spelling, which must be among the description's `tokens`.
  bool is(std::string_view marker) const { return token >= 0 && text == marker; }
};

/// Where a reader gives what it has read; see reprise_part_sink. It is valid for the call.
class ReplyParts {
 public:
  explicit ReplyParts(const reprise_part_sink* sink) : sink_(sink) {}

  void reasoning(std::string_view text) const { give(REPRISE_REPLY_PART_REASONING, text); }
  void text(std::string_view text) const { give(REPRISE_REPLY_PART_TEXT, text); }
  /// If this or `end_call` is false, the host has refused the call, and it must be given as text.
  [[nodiscard]] bool start_call(std::string_view name) const {
    return give(REPRISE_REPLY_PART_CALL_START, name);
  }
  void arguments(std::string_view json) const { give(REPRISE_REPLY_PART_CALL_ARGUMENTS, json); }
  [[nodiscard]] bool end_call() const { return give(REPRISE_REPLY_PART_CALL_END, ""); }
  void abandon_call() const { give(REPRISE_REPLY_PART_CALL_ABANDONED, ""); }
  void call_markup(std::string_view text) const { give(REPRISE_REPLY_PART_CALL_MARKUP, text); }
  void end_call_markup(bool cut_off) const {
    give(cut_off ? REPRISE_REPLY_PART_CALL_ABANDONED : REPRISE_REPLY_PART_CALL_END, "");
  }
  void warn(std::string_view line) const { give(REPRISE_REPLY_PART_WARNING, line); }

 private:
  bool give(std::int32_t kind, std::string_view text) const {
    return sink_->give(sink_, kind, text.data(), text.size()) != 0;
  }

  const reprise_part_sink* sink_;
};

/// Reads one reply, for a format whose syntax fits no table.
class ReplyReader {
 public:
  virtual ~ReplyReader() = default;

  virtual void read(ReplyPiece piece, ReplyParts parts) = 0;
  virtual void finish(bool cut_off, ReplyParts parts) = 0;
  virtual std::size_t undecided() const noexcept { return 0; }
};

namespace reply_detail {

inline const char* text(const char* given) { return given != nullptr ? given : ""; }

inline std::vector<std::string> texts(const char* const* list) {
  std::vector<std::string> all;
  for (; list != nullptr && *list != nullptr; ++list) all.emplace_back(*list);
  return all;
}

inline std::optional<CallSyntax> import_calls(const reprise_call_syntax* given) {
  if (given == nullptr) return {};
  const reprise_call_syntax it = read_sized(given);
  return CallSyntax{it.body,
                    it.leniencies,
                    text(it.open),
                    text(it.close),
                    text(it.before_name),
                    text(it.after_name),
                    text(it.before_key),
                    text(it.after_key),
                    text(it.after_value),
                    text(it.after_arguments),
                    text(it.after_content),
                    texts(it.argument_keys),
                    it.most_calls,
                    text(it.quote),
                    text(it.before_recipient),
                    text(it.after_recipient)};
}

/// The C view of a description, which must outlive it.
class ExportedSyntax {
 public:
  explicit ExportedSyntax(const ReplySyntax& it) {
    view_ = {sizeof view_,
             it.fit,
             it.has_reader ? 1 : 0,
             calls(it.calls),
             calls(it.other_calls),
             it.before_reasoning.c_str(),
             it.after_reasoning.c_str(),
             it.before_text.c_str(),
             list(it.tokens),
             list(it.end_tokens),
             it.switch_variable.c_str(),
             it.effort_variable.c_str(),
             it.reasoning_key.c_str()};
  }
  ExportedSyntax(const ExportedSyntax&) = delete;
  ExportedSyntax& operator=(const ExportedSyntax&) = delete;

  const reprise_reply_syntax* get() const { return &view_; }

 private:
  const char* const* list(const std::vector<std::string>& strings) {
    std::vector<const char*>& pointers = lists_.emplace_back();
    for (const std::string& each : strings) pointers.push_back(each.c_str());
    pointers.push_back(nullptr);
    return pointers.data();
  }

  const reprise_call_syntax* calls(const std::optional<CallSyntax>& it) {
    if (!it) return nullptr;
    calls_.push_back({sizeof(reprise_call_syntax), it->body, it->leniencies, it->open.c_str(),
                      it->close.c_str(), it->before_name.c_str(), it->after_name.c_str(),
                      it->before_key.c_str(), it->after_key.c_str(), it->after_value.c_str(),
                      it->after_arguments.c_str(), it->after_content.c_str(),
                      list(it->argument_keys), it->most_calls, it->quote.c_str(),
                      it->before_recipient.c_str(), it->after_recipient.c_str()});
    return &calls_.back();
  }

  std::deque<std::vector<const char*>> lists_;
  std::deque<reprise_call_syntax> calls_;
  reprise_reply_syntax view_{};
};

}  // namespace reply_detail

/// A copy of a description. What a shorter struct lacks is empty.
inline ReplySyntax import_reply_syntax(const reprise_reply_syntax& given) {
  using namespace reply_detail;
  const reprise_reply_syntax it = read_sized(&given);
  return {it.fit,
          it.has_reader != 0,
          import_calls(it.calls),
          import_calls(it.other_calls),
          text(it.before_reasoning),
          text(it.after_reasoning),
          text(it.before_text),
          texts(it.tokens),
          texts(it.end_tokens),
          text(it.switch_variable),
          text(it.effort_variable),
          text(it.reasoning_key)};
}

class ReplyFormat : public Plugin {
 public:
  virtual ReplySyntax describe(Host host, const ReplyTrials& trials) const = 0;
  /// Only for a description with `has_reader`. It is called from several threads at once.
  virtual std::unique_ptr<ReplyReader> open_reader(Host /*host*/,
                                                   const ReplySetup& /*setup*/) const {
    throw Failure("its description has `has_reader`, but it does not override open_reader");
  }

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_REPLY_FORMAT_INTERFACE ? &table_ : nullptr;
  }

 private:
  static const ReplyFormat& self(const reprise_reply_format* format) {
    return *static_cast<const ReplyFormat*>(format->context);
  }
  static ReplyReader& self(reprise_reply_reader* reader) {
    return *reinterpret_cast<ReplyReader*>(reader);
  }

  static reprise_status call_describe(const reprise_reply_format* format, const reprise_host* host,
                                      const reprise_reply_trials* trials,
                                      const reprise_syntax_sink* sink, reprise_error* error) {
    return guarded(error, [&] {
      using reply_detail::text;
      const reprise_reply_trials it = read_sized(trials);
      const ReplySyntax syntax =
          self(format).describe(Host(host), {text(it.header), text(it.one_call), text(it.two_calls),
                                             text(it.text_and_call), text(it.reasoning)});
      sink->take(sink, reply_detail::ExportedSyntax(syntax).get());
    });
  }
  static reprise_status call_open(const reprise_reply_format* format, const reprise_host* host,
                                  const reprise_reply_setup* setup, reprise_reply_reader** reader,
                                  reprise_error* error) {
    return guarded(error, [&] {
      const reprise_reply_setup it = read_sized(setup);
      auto opened =
          self(format).open_reader(Host(host), {{it.tools, it.tools + it.tool_count}, it.start});
      *reader = reinterpret_cast<reprise_reply_reader*>(opened.release());
    });
  }
  static reprise_status call_read(reprise_reply_reader* reader, const reprise_reply_piece* piece,
                                  const reprise_part_sink* sink, reprise_error* error) {
    return guarded(error, [&] {
      const reprise_reply_piece it = read_sized(piece);
      self(reader).read({{it.text, it.length}, it.token}, ReplyParts(sink));
    });
  }
  static reprise_status call_finish(reprise_reply_reader* reader, std::int32_t cut_off,
                                    const reprise_part_sink* sink, reprise_error* error) {
    return guarded(error, [&] { self(reader).finish(cut_off != 0, ReplyParts(sink)); });
  }
  static std::size_t call_undecided(const reprise_reply_reader* reader) {
    return reinterpret_cast<const ReplyReader*>(reader)->undecided();
  }
  static void call_close(reprise_reply_reader* reader) { delete &self(reader); }

  reprise_reply_format table_{sizeof table_, this,        call_describe,  call_open,
                              call_read,     call_finish, call_undecided, call_close};
};

}  // namespace reprise::sdk
