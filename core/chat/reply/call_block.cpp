#include "core/chat/reply/call_block.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/chat/reply/bytes.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::reply {
namespace {

using Kind = Output::Kind;

/// The start of a code fence's first line, which some models put between the markers.
bool is_fence(std::string_view text) {
  return std::string_view("```json").starts_with(text) ||
         std::string_view("```xml").starts_with(text);
}

}  // namespace

CallBlock::CallBlock(const CallContext& context, Opening opening, std::string wrapper,
                     bool at_line_start)
    : context_(context),
      syntax_(context.options.syntax.calls),
      opening_(opening),
      at_line_start_(at_line_start),
      wrapper_(std::move(wrapper)),
      closer_(syntax_.close),
      raw_(wrapper_) {
  if (opening_ != Opening::answer || wrapper_.empty()) return;
  closer_ = wrapper_.starts_with('`') ? "```" : "</" + wrapper_.substr(1);
}

CallBlock::Step CallBlock::push(char byte) {
  raw_ += byte;
  Step step = state_ == State::before_call  ? before_call(byte)
              : state_ == State::in_call    ? in_call(byte)
              : state_ == State::after_call ? after_call(byte)
                                            : after_wrapper(byte);
  if (fate_ == Fate::text && state_ == State::in_call) step.text += std::exchange(raw_, {});
  return step;
}

CallBlock::Step CallBlock::before_call(char byte) {
  if (is_space(byte)) return {};
  if (syntax_.json_keys) {
    if (byte == '[' && std::exchange(gap_, "[").empty()) return {};
    const std::size_t own = raw_.starts_with(wrapper_) ? wrapper_.size() : 0;
    if (has_marker() && is_fence(trim(std::string_view(raw_).substr(own)))) return {};
  }
  reader_ = reader_for(byte);
  if (!reader_) return give_up(byte);
  state_ = State::in_call;
  fate_ = Fate::undecided;
  sent_ = 0;
  gap_.clear();
  return in_call(byte);
}

/// Returns null if no body starts with this byte.
std::unique_ptr<CallReader> CallBlock::reader_for(char byte) const {
  if (byte == '{' && syntax_.json_keys) {
    return read_json_call(*syntax_.json_keys, has_marker(), context_.tools);
  }
  if (!has_marker() && opening_ != Opening::function) return nullptr;
  const auto& tags = syntax_.tags;
  if (tags && tags->function_open.starts_with(byte)) return read_xml_call(*tags, context_.tools);
  if (syntax_.body == CallSyntax::Body::name_then_json) {
    return read_named_call(syntax_, context_.tools);
  }
  return tags && tags->function_open.empty() ? read_xml_call(*tags, context_.tools) : nullptr;
}

CallBlock::Step CallBlock::in_call(char byte) {
  const CallReader::Status status = reader_->push(byte);
  if (status == CallReader::Status::bad) {
    // What is no function's tag may be the marker once more.
    const std::size_t tag = raw_.rfind(syntax_.open.starts_with(kTokenFlag) ? kTokenFlag : '<');
    if (!reader_->begun() && tag != raw_.npos && tag >= wrapper_.size()) tag_ = raw_.substr(tag);
    return give_up(byte);
  }
  if (fate_ == Fate::undecided && !reader_->name().empty()) {
    fate_ = judge(std::string(reader_->name()));
    if (fate_ == Fate::text && is_tentative()) return give_up(byte);
    if (fate_ == Fate::streamed) context_.output.add(Kind::call_start, reader_->name());
  }
  stream();
  if (status != CallReader::Status::done) return {};
  state_ = State::after_call;
  if (opening_ == Opening::bare || (has_marker() && closer_.empty())) return {complete(), "", true};
  if (reader_->overrun() == CallReader::Overrun::marker) return at_closer();
  return reader_->overrun() == CallReader::Overrun::first_byte ? after_call(byte) : Step();
}

CallBlock::Step CallBlock::after_call(char byte) {
  const bool may_lack_closer = has_marker() || opening_ == Opening::function;
  gap_ += byte;
  if (!tag_.empty() || closer_.starts_with(byte) || syntax_.open.starts_with(byte)) {
    tag_ += byte;
    if (tag_ == closer_) return at_closer();
    if (closer_.starts_with(tag_)) return {};
    // A model that has forgotten the markers of its first call may remember them for the next.
    if (opening_ == Opening::answer && wrapper_.empty() && syntax_.open.starts_with(tag_)) {
      return tag_ == syntax_.open ? end_before(tag_.size()) : Step();
    }
    return may_lack_closer ? end_before(tag_.size()) : give_up(byte);
  }
  if (is_space(byte) || byte == ']' || byte == ',' || byte == ';') return {};
  if (byte == '`' && has_marker() && std::ranges::count(gap_, '`') <= 3 &&
      raw_.find("```") < raw_.size() - gap_.size())
    return {};
  if (byte == '{' && syntax_.json_keys && opening_ != Opening::function) {
    std::string text = complete(1);
    before_call(byte);
    return {std::move(text)};
  }
  // A stray brace or quote shows that the arguments have not ended where they seemed to.
  const std::size_t line = gap_.find('\n');
  const bool is_prose =
      line != gap_.npos && gap_.find(',') == gap_.npos && byte != '}' && byte != '"';
  return may_lack_closer && is_prose ? end_before(1) : give_up(byte);
}

/// Only the end of the reply may follow, or further calls that are wrapped alike.
CallBlock::Step CallBlock::after_wrapper(char byte) {
  if (opening_ == Opening::in_sentence) return after_sentence(byte);
  if (tag_.empty() && is_space(byte)) return {};
  tag_ += byte;
  if (!wrapper_.starts_with(tag_)) return give_up(byte);
  if (tag_ == wrapper_) {
    tag_.clear();
    gap_.clear();
    state_ = State::before_call;
  }
  return {};
}

CallBlock::Step CallBlock::after_sentence(char byte) {
  if (byte != '\n' && is_space(byte)) return {};
  if (byte != '\n' && !syntax_.open.starts_with(byte)) return give_up(byte);
  raw_.pop_back();
  return {give_held(), std::string(1, byte), true};
}

CallBlock::Step CallBlock::at_closer() {
  tag_.clear();
  std::string text = complete();
  state_ = State::after_wrapper;
  if (closer_ != syntax_.close || opening_ == Opening::in_sentence) return {};
  return {is_tentative() ? give_held() : std::move(text), "", true};
}

/// The call is whole, and the last bytes start something else where the closing marker should be.
CallBlock::Step CallBlock::end_before(std::size_t bytes) {
  const std::string rest =
      raw_.substr(trim_end(std::string_view(raw_).substr(0, raw_.size() - bytes)).size());
  raw_.resize(raw_.size() - rest.size());
  std::string text = complete();
  return {is_tentative() ? give_held() : std::move(text), rest, true};
}

/// What it holds is text, and the last bytes may start something else.
CallBlock::Step CallBlock::give_up(char byte) {
  const std::string rest = tag_.empty() ? std::string(1, byte) : tag_;
  raw_.resize(raw_.size() - rest.size());
  return {abandon(false), rest, true};
}

std::string CallBlock::finish(bool cut_off) {
  if (state_ == State::in_call && !cut_off && reader_->finish()) {
    stream();
    state_ = State::after_call;
  }
  if (cut_off || state_ < State::after_call || opening_ == Opening::json) return abandon(cut_off);
  // A model may end its turn in the place of the closing marker.
  const bool is_broken_off = state_ == State::after_wrapper && !tag_.empty();
  std::string text = state_ == State::after_call ? complete() : "";
  if (!is_tentative()) return text;
  const auto fits = [&](const ToolCall& call) { return is_meant(call); };
  const bool is_sure = opening_ != Opening::answer || std::ranges::all_of(held_, fits);
  return is_sure && !is_broken_off ? give_held() : std::exchange(raw_, {});
}

/// For a call without markers. A tool's definition has the same shape, with a schema's keywords
/// where the arguments are.
bool CallBlock::is_meant(const ToolCall& call) const {
  const std::vector<std::string_view> declared = context_.tools.parameters(call.name).declared();
  const Json arguments = try_parse(call.arguments).value_or(Json::object());
  if (arguments.contains("properties") && std::ranges::count(declared, "properties") == 0) {
    return false;
  }
  return !context_.tools.find_breach(call.name, call.arguments);
}

CallBlock::Fate CallBlock::judge(const std::string& name) {
  if (!context_.admits(name, opening_ == Opening::marker)) return Fate::text;
  return is_tentative() ? Fate::held : Fate::streamed;
}

void CallBlock::stream() {
  if (fate_ != Fate::streamed) return;
  context_.output.add(Kind::call_arguments, reader_->arguments().substr(sent_));
  sent_ = reader_->arguments().size();
}

/// Ends the reader's call, before the last `later_bytes`. Returns what is content.
std::string CallBlock::complete(std::size_t later_bytes) {
  const ToolCall call{"", std::string(reader_->name()), std::string(reader_->arguments()) + "}"};
  const Fate fate = std::exchange(fate_, Fate::undecided);
  reader_.reset();
  if (fate == Fate::held) {
    held_.push_back(call);
    return "";
  }
  const std::size_t own = raw_.size() - later_bytes;
  std::string text = std::exchange(raw_, raw_.substr(own)).substr(0, own);
  if (fate != Fate::streamed) return text;
  if (!context_.is_sound(call)) {
    context_.output.add(Kind::call_abandoned);
    return text;
  }
  context_.output.add(Kind::call_arguments, "}");
  context_.output.add(Kind::call_end);
  return "";
}

/// Returns what is content.
std::string CallBlock::give_held() {
  if (!context_.options.parallel) held_.resize(1);
  if (!std::ranges::all_of(held_, [&](const ToolCall& call) { return context_.is_sound(call); })) {
    return std::exchange(raw_, {});
  }
  for (const ToolCall& call : held_) {
    context_.output.add(Kind::call_start, call.name);
    context_.output.add(Kind::call_arguments, call.arguments);
    context_.output.add(Kind::call_end);
  }
  if (!has_marker())
    context_.output.warn("the model wrote a tool call without its markers; it was taken as a call");
  raw_.clear();
  return "";
}

std::string CallBlock::abandon(bool cut_off) {
  if (fate_ == Fate::streamed) context_.output.add(Kind::call_abandoned);
  const bool begun =
      (reader_ && reader_->begun()) || (opening_ == Opening::marker && at_line_start_);
  const bool meant = opening_ == Opening::function ? fate_ == Fate::held
                                                   : opening_ <= Opening::in_sentence && begun;
  if (meant && fate_ != Fate::text) {
    const std::string_view name = reader_ ? reader_->name() : "";
    context_.output.warn(fmt::format("{} {}, so it is left as text",
                                     name.empty() ? "a tool call" : "the call to " + quote(name),
                                     cut_off ? "was cut off" : "is malformed"));
  }
  fate_ = Fate::undecided;
  return std::exchange(raw_, {});
}

}  // namespace reprise::reply
