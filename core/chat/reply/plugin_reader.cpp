#include "core/chat/reply/plugin_reader.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <reprise/error.hpp>

#include "core/chat/reply/call_reader.hpp"
#include "core/lib/base/error.hpp"

namespace reprise::reply {

PluginReader::PluginReader(const CallContext& context, AnswerReader& markup)
    : context_(context), markup_(markup), format_(context.options.syntax.format) {
  using Start = ThinkSyntax::Start;
  std::vector<const char*> tools;
  tools.reserve(context.options.tools.size());
  for (const std::string& tool : context.options.tools) tools.push_back(tool.c_str());
  const Start start = context.options.syntax.think.start;
  const reprise_reply_setup setup{sizeof setup, tools.data(),
                                  static_cast<std::uint32_t>(tools.size()),
                                  start == Start::inside   ? REPRISE_REPLY_IN_REASONING
                                  : start == Start::closed ? REPRISE_REPLY_AFTER_REASONING
                                                           : REPRISE_REPLY_AT_START};
  try {
    sdk::checked(format_.table->open_reader, format_.table, format_.host, &setup, &reader_);
  } catch (const sdk::Failure& failure) {
    throw Error(fmt::format("the reply format {} failed: {}", format_.name, failure.what()));
  }
}

PluginReader::~PluginReader() { format_.table->close_reader(reader_); }

void PluginReader::push(char byte) {
  if (byte == kTokenFlag) {
    read_held_as_text();
    in_token_ = true;
    return;
  }
  if (in_token_) {
    held_ += byte;
    const auto& tokens = context_.options.syntax.exact_tokens;
    const auto token = std::ranges::find(tokens, held_, &ExactToken::spelling);
    if (token == tokens.end()) return;
    in_token_ = false;
    return read(std::exchange(held_, {}), token->id);
  }
  if (!character_.push(byte)) {
    // Only a constraint's reader gets bytes that the engine has not mended yet.
    read_held_as_text();
    if (!character_.push(byte)) return read(kReplacementCharacter);
  }
  held_ += byte;
  if (character_.is_between_characters()) read(std::exchange(held_, {}));
}

/// A stop string may end a reply within a token.
void PluginReader::read_held_as_text() {
  const std::string held = std::exchange(held_, {});
  character_ = {};
  if (std::exchange(in_token_, false)) {
    for (const char byte : held) push(byte);
  } else if (!held.empty()) {
    read(kReplacementCharacter);
  }
}

void PluginReader::read(std::string_view text, Token token) {
  const reprise_reply_piece piece{sizeof piece, token, static_cast<std::uint32_t>(text.size()),
                                  text.data()};
  run(format_.table->read, &piece);
}

void PluginReader::finish(bool cut_off) {
  read_held_as_text();
  run(format_.table->finish, cut_off ? 1 : 0);
  if (call_ || (in_markup_ && !context_.is_over())) fail("it left a call open");
}

template <class Function, class Argument>
void PluginReader::run(Function function, Argument argument) {
  if (has_failed_ || context_.is_over()) return;
  const reprise_part_sink sink{
      sizeof sink, this,
      [](const reprise_part_sink* self, std::int32_t kind, const char* text,
         std::size_t length) -> std::int32_t {
        return static_cast<PluginReader*>(self->context)->take(kind, {text, length}) ? 1 : 0;
      }};
  try {
    sdk::checked(function, reader_, argument, &sink);
  } catch (const sdk::Failure& failure) {
    fail(failure.what());
  }
}

std::size_t PluginReader::undecided() const {
  if (has_failed_ || context_.is_over()) return 0;
  return format_.table->undecided(reader_) + held_.size() + markup_.undecided();
}

bool PluginReader::take(std::int32_t kind, std::string_view text) {
  Output& output = context_.output;
  if (has_failed_ || context_.is_over()) return false;
  if (valid_utf8_length(text) != text.size()) return fail("it gave a part that is not UTF-8");
  if (kind == REPRISE_REPLY_PART_WARNING) {
    output.warn(printable(text));
  } else if (in_markup_ || (!call_ && kind == REPRISE_REPLY_PART_CALL_MARKUP)) {
    return take_markup(kind, text);
  } else if (call_ && kind == REPRISE_REPLY_PART_CALL_ARGUMENTS) {
    add_arguments(text);
  } else if (call_ &&
             (kind == REPRISE_REPLY_PART_CALL_END || kind == REPRISE_REPLY_PART_CALL_ABANDONED)) {
    return end_call(kind == REPRISE_REPLY_PART_CALL_END);
  } else if (!call_ && kind == REPRISE_REPLY_PART_TEXT) {
    output.add(Output::Kind::content, text);
  } else if (!call_ && kind == REPRISE_REPLY_PART_REASONING && !output.has_answer()) {
    output.add(Output::Kind::reasoning, text);
  } else if (!call_ && kind == REPRISE_REPLY_PART_CALL_START) {
    const std::string name(text);
    if (name.empty() || name.size() > kMaxNameBytes || !context_.admits(name, true)) return false;
    call_ = OpenCall{name, JsonScanner(context_.tools.parameters(name))};
    output.add(Output::Kind::call_start, name);
  } else {
    return fail(fmt::format("it gave a part of kind {} out of order", kind));
  }
  return true;
}

bool PluginReader::take_markup(std::int32_t kind, std::string_view text) {
  in_markup_ = kind == REPRISE_REPLY_PART_CALL_MARKUP;
  if (in_markup_) {
    markup_.follow_reasoning();
    for (const char byte : text) markup_.push(byte);
  } else if (kind == REPRISE_REPLY_PART_CALL_END || kind == REPRISE_REPLY_PART_CALL_ABANDONED) {
    markup_.finish(kind == REPRISE_REPLY_PART_CALL_ABANDONED);
  } else {
    return fail(fmt::format("it gave a part of kind {} out of order", kind));
  }
  return true;
}

/// The object's last brace waits, so that what a client has of an abandoned call is never valid
/// JSON.
void PluginReader::add_arguments(std::string_view json) {
  using Status = JsonScanner::Status;
  OpenCall& call = *call_;
  const std::string& scanned = call.arguments.text();
  for (const char byte : json) {
    if (call.status == Status::bad) return;
    const bool is_outside = scanned.empty() || call.status == Status::done;
    if (is_outside && is_space(byte)) continue;
    const bool fits = !is_outside || (scanned.empty() && byte == '{');
    call.status = fits ? call.arguments.push(byte) : Status::bad;
    if (call.status != Status::more) continue;
    context_.output.add(Output::Kind::call_arguments, std::string_view(scanned).substr(call.sent));
    call.sent = scanned.size();
  }
}

bool PluginReader::end_call(bool is_whole) {
  Output& output = context_.output;
  const OpenCall open = *std::exchange(call_, {});
  const ToolCall call{.name = open.name, .arguments = open.arguments.text()};
  const bool is_object =
      is_whole && open.status == JsonScanner::Status::done && try_parse(call.arguments);
  if (is_object && context_.is_sound(call)) {
    output.add(Output::Kind::call_arguments, std::string_view(call.arguments).substr(open.sent));
    output.add(Output::Kind::call_end);
    return true;
  }
  output.add(Output::Kind::call_abandoned);
  if (!is_object) {
    output.warn(fmt::format("the call to {} was cut off or is malformed, so it is left as text",
                            quote(call.name)));
  }
  return false;
}

bool PluginReader::fail(const std::string& fault) {
  has_failed_ = true;
  if (call_) end_call(false);
  context_.output.fail_reader(fmt::format("the reply format {} failed: {}", format_.name, fault));
  return false;
}

}  // namespace reprise::reply
