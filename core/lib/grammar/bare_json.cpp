#include "core/lib/grammar/bare_json.hpp"

#include <utility>

#include "core/lib/base/strings.hpp"

namespace reprise::grammar {

BareJson::Meaning BareJson::push(char byte) {
  if (state_ == State::outside) return push_outside(byte);
  if (state_ == State::marked) return Meaning::content;
  if (state_ == State::key) {
    if (byte != ':')
      return kNotInBareKeys.find(byte) == kNotInBareKeys.npos ? Meaning::content : Meaning::bad;
    state_ = State::outside;
    return Meaning::ends_key;
  }
  if (std::exchange(state_, State::quoted) == State::escape) return Meaning::itself;
  if (byte == '\\') state_ = State::escape;
  if (byte == quote_) state_ = State::outside;
  return Meaning::itself;
}

BareJson::Meaning BareJson::push_outside(char byte) {
  if (kSpaces.find(byte) != kSpaces.npos) return Meaning::itself;
  const bool wanted_key = std::exchange(wants_key_, false);
  if (byte == '"' || byte == '\'') {
    quote_ = byte;
    state_ = State::quoted;
  } else if (wanted_key && byte != '}') {
    state_ = State::key;
    return kNotInBareKeys.find(byte) == kNotInBareKeys.npos ? Meaning::opens_key : Meaning::bad;
  } else if (byte == '{' || byte == '[' || byte == '(') {
    open_ += byte;
    wants_key_ = byte == '{';
  } else if (byte == '}' || byte == ']' || byte == ')') {
    if (open_.empty()) return Meaning::bad;
    open_.pop_back();
  } else if (byte == ',') {
    wants_key_ = open_.ends_with('{');
  }
  return Meaning::itself;
}

bool BareJson::push_marker() {
  if (state_ != State::outside && state_ != State::marked) return false;
  state_ = state_ == State::outside ? State::marked : State::outside;
  wants_key_ = false;
  return true;
}

}  // namespace reprise::grammar
