#include "core/engine/scheduler/detokenizer.hpp"

#include <algorithm>
#include <utility>

namespace reprise {

Detokenizer::Detokenizer(const std::vector<std::string>& stops, StopScope* scope, bool keeps_stop)
    : scope_(scope), keeps_stop_(keeps_stop) {
  for (const std::string& stop : stops) {
    if (!stop.empty()) stops_.emplace_back(stop);
  }
}

std::string Detokenizer::write(Token token, std::string_view bytes) {
  if (stopped_) return {};
  token_starts_.push_back(text_.size());
  decode(token, bytes);
  token_ends_.push_back(text_.size() + partial_.size());
  if (stopped_) return release(stopped_end());
  std::size_t held = 0;
  for (const StreamMatcher& stop : stops_) held = std::max(held, stop.matched);
  return release(searched_ - held);
}

std::string Detokenizer::finish(bool cut_off) {
  mend_character();
  if (scope_ != nullptr && !stopped_) search(scope_->finish(cut_off));
  return release(stopped_ ? stopped_end() : text_.size());
}

std::size_t Detokenizer::tokens_begun() const {
  return std::ranges::lower_bound(token_starts_, released_) - token_starts_.begin();
}

std::size_t Detokenizer::tokens_shown() const {
  return std::ranges::upper_bound(token_ends_, released_) - token_ends_.begin();
}

std::vector<TokenInText> Detokenizer::take_tokens() {
  const auto end = std::ranges::lower_bound(untaken_, released_, {}, &TokenInText::at);
  std::vector<TokenInText> tokens(untaken_.begin(), end);
  untaken_.erase(untaken_.begin(), end);
  for (TokenInText& token : tokens) token.at -= taken_;
  taken_ = released_;
  return tokens;
}

void Detokenizer::decode(Token token, std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    bool fits = recognizer_.push(bytes[at]);
    if (!fits) {
      mend_character();
      fits = recognizer_.push(bytes[at]);
    }
    if (at == 0) starting_.push_back({token});
    partial_ += bytes[at];
    if (!fits) {
      mend_character();
    } else if (recognizer_.is_between_characters()) {
      append(std::exchange(partial_, {}));
    }
  }
}

/// Replaces the start of a character that cannot be completed, if there is one.
void Detokenizer::mend_character() {
  if (!partial_.empty()) append(kReplacementCharacter);
  partial_.clear();
  recognizer_ = {};
}

void Detokenizer::append(std::string_view character) {
  for (const TokenInText& each : starting_) untaken_.push_back({each.token, text_.size()});
  text_ += character;
  if (!stopped_) {
    search(scope_ != nullptr ? scope_->read(character, starting_)
                             : StopScope::Step{character.size()});
  }
  starting_.clear();
}

void Detokenizer::search(StopScope::Step step) {
  const std::size_t end =
      std::max(text_.size() - std::min(step.undecided, text_.size()), searched_);
  // No stop string reaches across what is not answer.
  if (end - searched_ > step.answer) {
    for (StreamMatcher& stop : stops_) stop.matched = 0;
    searched_ = end - step.answer;
  }
  while (searched_ < end && !stopped_) {
    const char byte = text_[searched_++];
    for (StreamMatcher& stop : stops_) {
      stop.matched = stop.after(stop.matched, byte);
      if (stop.matched == stop.text.size()) stop_length_ = std::max(stop_length_, stop.matched);
    }
    stopped_ = stop_length_ > 0;
    stop_start_ = searched_ - stop_length_;
  }
}

std::string Detokenizer::release(std::size_t end) {
  const std::size_t start = std::exchange(released_, end);
  return text_.substr(start, end - start);
}

}  // namespace reprise
