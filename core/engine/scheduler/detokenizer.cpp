#include "core/engine/scheduler/detokenizer.hpp"

#include <algorithm>
#include <utility>

namespace reprise {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

/// The bytes in a character that starts with `lead`; 0 if none does.
std::size_t character_length(unsigned char lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  if (lead < 0xE0) return 2;
  return lead < 0xF0 ? 3 : 4;
}

/// Whether `byte` may follow `partial`. The second byte's range rules out overlong forms,
/// surrogates, and code points beyond U+10FFFF.
bool continues(std::string_view partial, unsigned char byte) {
  const unsigned char lead = partial.size() == 1 ? partial.front() : 0;
  const unsigned char lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const unsigned char highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  return byte >= lowest && byte <= highest;
}

}  // namespace

Detokenizer::Stop::Stop(std::string spelling) : text(std::move(spelling)), borders(text.size()) {
  for (std::size_t index = 1; index < text.size(); ++index) {
    borders[index] = after(borders[index - 1], text[index]);
  }
}

std::size_t Detokenizer::Stop::after(std::size_t length, char byte) const {
  while (length > 0 && text[length] != byte) length = borders[length - 1];
  return text[length] == byte ? length + 1 : 0;
}

Detokenizer::Detokenizer(const std::vector<std::string>& stops, StopScope* scope, bool keeps_stop)
    : scope_(scope), keeps_stop_(keeps_stop) {
  for (const std::string& stop : stops) {
    if (!stop.empty()) stops_.emplace_back(stop);
  }
}

std::string Detokenizer::write(std::string_view bytes) {
  if (stopped_) return {};
  token_starts_.push_back(text_.size());
  for (const char byte : bytes) decode(byte);
  token_ends_.push_back(text_.size() + partial_.size());
  if (stopped_) return release(stopped_end());
  std::size_t held = 0;
  for (const Stop& stop : stops_) held = std::max(held, stop.matched);
  return release(searched_ - held);
}

std::string Detokenizer::finish(bool cut_off) {
  if (!partial_.empty()) append(kReplacement);
  partial_.clear();
  if (scope_ != nullptr && !stopped_) search(scope_->finish(cut_off));
  return release(stopped_ ? stopped_end() : text_.size());
}

std::size_t Detokenizer::tokens_begun() const {
  return std::ranges::lower_bound(token_starts_, released_) - token_starts_.begin();
}

std::size_t Detokenizer::tokens_shown() const {
  return std::ranges::upper_bound(token_ends_, released_) - token_ends_.begin();
}

void Detokenizer::decode(unsigned char byte) {
  if (!partial_.empty() && !continues(partial_, byte)) {
    append(kReplacement);
    partial_.clear();
  }
  partial_.push_back(static_cast<char>(byte));
  const std::size_t length = character_length(partial_.front());
  if (partial_.size() < length) return;
  append(length == 0 ? kReplacement : partial_);
  partial_.clear();
}

void Detokenizer::append(std::string_view character) {
  text_ += character;
  if (stopped_) return;
  search(scope_ != nullptr ? scope_->read(character) : StopScope::Step{character.size()});
}

void Detokenizer::search(StopScope::Step step) {
  const std::size_t end =
      std::max(text_.size() - std::min(step.undecided, text_.size()), searched_);
  // No stop string reaches across what is not answer.
  if (end - searched_ > step.answer) {
    for (Stop& stop : stops_) stop.matched = 0;
    searched_ = end - step.answer;
  }
  while (searched_ < end && !stopped_) {
    const char byte = text_[searched_++];
    for (Stop& stop : stops_) {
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
