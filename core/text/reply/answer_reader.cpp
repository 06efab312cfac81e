#include "core/text/reply/answer_reader.hpp"

#include <fmt/core.h>

#include "core/base/strings.hpp"
#include "core/text/reply/spaces.hpp"

namespace reprise::reply {

void AnswerReader::Markdown::pass(char byte) {
  constexpr int kFence = 3;
  ticks = byte == '`' ? ticks + 1 : 0;
  if (ticks == kFence && (line_start || fenced)) fenced = !fenced;
  line_start = byte == '\n' || (line_start && (is_space(byte) || byte == '`'));
}

AnswerReader::AnswerReader(const ReplyParser::Options& options, const ToolSchemas& tools,
                           Output& output)
    : options_(options),
      syntax_(options.syntax.calls),
      tools_(tools),
      output_(output),
      reads_calls_(syntax_.format != CallSyntax::Format::unknown &&
                   (!tools.empty() || !options.withdrawn.empty())) {}

void AnswerReader::push(char byte) {
  if (call_.reader) {
    in_call(byte);
  } else {
    in_text(byte);
  }
}

void AnswerReader::in_text(char byte) {
  if (reads_calls_ && has_markers()) {
    if (syntax_.open[marker_.size()] != byte && !marker_.empty()) say(std::exchange(marker_, {}));
    if (syntax_.open[marker_.size()] == byte) {
      marker_ += byte;
      if (marker_ == syntax_.open) open_call();
      return;
    }
  } else if (reads_calls_ && (after_call_ || output_.reply().content.empty())) {
    if (byte == ';' && after_call_) return;
    if (byte == '{') {
      call_.reader = read_json_call(false);
      return in_call(byte);
    }
  }
  const bool at_start = trims_start_ && output_.reply().content.empty();
  if (!is_space(byte) || !(reads_calls_ || at_start)) return say({&byte, 1});
  gap_ += byte;
  markdown_.pass(byte);
}

void AnswerReader::open_call() {
  if (markdown_.fenced && markdown_.line_start) {
    output_.warn("the reply has a tool call inside a code block, so it is text and no call");
  }
  if (markdown_.fenced || markdown_.ticks == 1 || markdown_.ticks == 2) {
    return say(std::exchange(marker_, {}));
  }
  const bool is_xml = syntax_.format == CallSyntax::Format::xml;
  call_ = {is_xml ? read_xml_call(syntax_, tools_) : read_json_call(true),
           std::exchange(marker_, {})};
}

CallReader::Status AnswerReader::advance(char byte) {
  using Status = CallReader::Status;
  if (!call_.body_done) {
    const Status status = call_.reader->push(byte);
    if (status != Status::done) return status;
    call_.body_done = true;
  } else if (byte == syntax_.close[call_.closed]) {
    ++call_.closed;
  } else if (call_.closed > 0 || !is_space(byte)) {
    return Status::bad;
  }
  return call_.closed == syntax_.close.size() ? Status::done : Status::more;
}

void AnswerReader::in_call(char byte) {
  const CallReader::Status status = advance(byte);
  if (status == CallReader::Status::bad) {
    abandon(false);
    return in_text(byte);
  }
  call_.raw += byte;
  const CallReader& reader = *call_.reader;
  if (call_.fate == Call::Fate::undecided && !reader.name().empty()) {
    call_.fate = judge(std::string(reader.name()));
    if (call_.fate == Call::Fate::streamed) output_.add(Output::Kind::call_start, reader.name());
  }
  if (call_.fate == Call::Fate::streamed) {
    output_.add(Output::Kind::call_arguments, reader.arguments().substr(call_.sent));
    call_.sent = reader.arguments().size();
  }
  if (call_.fate == Call::Fate::text) say(std::exchange(call_.raw, {}));
  if (status == CallReader::Status::done) complete();
}

AnswerReader::Call::Fate AnswerReader::judge(const std::string& name) {
  const bool offered = tools_.has(name);
  const bool withdrawn = !offered && std::ranges::count(options_.withdrawn, name) > 0;
  if (!offered && !withdrawn && !has_markers()) return Call::Fate::text;
  if (withdrawn || tools_.empty()) {
    output_.warn(fmt::format(
        "the model called {}, which this request does not let it call, so the call is left as text",
        quote(name)));
    return Call::Fate::text;
  }
  if (!output_.reply().calls.empty() && !(options_.parallel && syntax_.parallel)) {
    output_.warn(
        fmt::format("{} allows one tool call in a reply, so the further call to {} is left as text",
                    options_.parallel ? "the chat template" : "the request", quote(name)));
    return Call::Fate::text;
  }
  // The client's answer to such a call lets the model correct itself; text would end the loop.
  if (!offered) {
    output_.warn(fmt::format("the model called {}, which is not among the tools", quote(name)));
  }
  return Call::Fate::streamed;
}

void AnswerReader::complete() {
  if (call_.fate == Call::Fate::streamed) {
    output_.add(Output::Kind::call_arguments, "}");
    output_.add(Output::Kind::call_end);
    gap_.clear();
    markdown_ = {};
    trims_start_ = after_call_ = true;
  }
  call_ = {};
}

void AnswerReader::abandon(bool cut_off) {
  const std::string_view name = call_.reader->name();
  if (call_.fate == Call::Fate::streamed) output_.add(Output::Kind::call_abandoned);
  const bool meant = call_.reader->begun() || (has_markers() && markdown_.line_start);
  if (meant && call_.fate != Call::Fate::text) {
    output_.warn(fmt::format("{} {}, so it is left as text",
                             name.empty() ? "a tool call" : "the call to " + quote(name),
                             cut_off ? "was cut off" : "is malformed"));
  }
  say(call_.raw);
  call_ = {};
}

void AnswerReader::say(std::string_view text) {
  if (text.empty()) return;
  if (!trims_start_ || !output_.reply().content.empty()) output_.add(Output::Kind::content, gap_);
  gap_.clear();
  output_.add(Output::Kind::content, text);
  for (const char byte : text) markdown_.pass(byte);
  after_call_ = false;
}

void AnswerReader::finish(bool cut_off) {
  // A model may end its turn in the place of the closing marker.
  if (call_.body_done && !cut_off) complete();
  if (call_.reader) abandon(cut_off);
  say(marker_);
  const std::string& content = output_.reply().content;
  if (!after_call_ && !(trims_start_ && content.empty())) output_.add(Output::Kind::content, gap_);
  if (reads_calls_ && has_markers() && content.find(syntax_.open) == std::string::npos &&
      strip_end(content).ends_with(syntax_.close)) {
    output_.warn("a tool call lacks its opening marker, so it is left as text");
  }
}

}  // namespace reprise::reply
