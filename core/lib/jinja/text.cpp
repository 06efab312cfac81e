#include "core/lib/jinja/text.hpp"

#include <algorithm>
#include <string>

#include "core/lib/jinja/budget.hpp"

namespace reprise::jinja {

struct Text::Buffer {
  explicit Buffer(std::size_t size) : capacity(size) {
    holding.add(sizeof(Buffer) + 2 * capacity);
    bytes.reserve(capacity);
    marks.reserve(capacity);
  }

  Holding holding;
  std::size_t capacity;
  std::string bytes;
  std::string marks;  ///< 1 for each literal byte, 0 for each other.
};

Text::Text(std::string_view bytes, bool literal) { append(bytes, literal); }

std::string_view Text::marks() const {
  if (empty()) return {};
  return {buffer_->marks.data() + (data_ - buffer_->bytes.data()), size_};
}

bool Text::any_literal() const {
  Budget::spend_on_bytes(size_);
  return marks().find('\1') != std::string_view::npos;
}

Text Text::slice(std::size_t begin, std::size_t end) const {
  end = std::min(end, size_);
  if (begin >= end) return {};
  Text part = *this;
  part.data_ += begin;
  part.size_ = end - begin;
  return part;
}

void Text::make_room(std::size_t extra) {
  if (extra > kMaxTextBytes - size_) over_limit("a text", kMaxTextBytes / kMiB, "MiB");
  Budget::spend_on_bytes(extra);
  if (buffer_ && data_ + size_ == buffer_->bytes.data() + buffer_->bytes.size() &&
      extra <= buffer_->capacity - buffer_->bytes.size()) {
    return;
  }
  Budget::spend_on_bytes(size_);
  const std::size_t capacity = empty() ? extra : std::min(2 * size_ + extra + 32, kMaxTextBytes);
  auto grown = std::make_shared<Buffer>(capacity);
  grown->bytes += view();
  grown->marks += marks();
  buffer_ = std::move(grown);
  data_ = buffer_->bytes.data();
}

Text& Text::append(const Text& other) {
  if (other.empty()) return *this;
  if (empty()) return *this = other;
  make_room(other.size_);
  buffer_->bytes += other.view();
  buffer_->marks += other.marks();
  size_ += other.size_;
  return *this;
}

Text& Text::append(std::string_view bytes, bool literal) {
  if (bytes.empty()) return *this;
  make_room(bytes.size());
  buffer_->bytes += bytes;
  buffer_->marks.append(bytes.size(), literal ? '\1' : '\0');
  size_ += bytes.size();
  return *this;
}

PromptText Text::to_prompt() const {
  PromptText prompt{std::string(view()), {}};
  const std::string_view all = marks();
  for (std::size_t begin = all.find('\1'); begin < size_;) {
    const std::size_t end = std::min(all.find('\0', begin), size_);
    prompt.literal.push_back({begin, end});
    begin = all.find('\1', end);
  }
  return prompt;
}

}  // namespace reprise::jinja
