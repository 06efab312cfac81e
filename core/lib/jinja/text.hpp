// A string that knows which of its bytes are literal: those that came from the request.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "core/lib/base/prompt_text.hpp"

namespace reprise::jinja {

/// A string that knows, for each byte, whether it is literal: whether it came from the request.
///
/// It is a window on a shared buffer, so copies and slices take constant time. Bytes in a buffer
/// never change or move. A text that ends where its buffer's bytes end grows into the room behind
/// them, which makes `ns.out = ns.out + x` linear. A constructed text has no such room, so threads
/// may share it.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool literal = false);

  std::string_view view() const { return {data_, size_}; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool literal_at(std::size_t byte) const { return marks()[byte] != 0; }
  bool any_literal() const;

  /// Bytes from `begin` up to `end`, which is cut to the size.
  Text slice(std::size_t begin, std::size_t end = std::string_view::npos) const;

  Text& append(const Text& other);
  Text& append(std::string_view bytes, bool literal = false);

  PromptText to_prompt() const;

 private:
  struct Buffer;

  std::string_view marks() const;
  void make_room(std::size_t extra);

  std::shared_ptr<Buffer> buffer_;
  const char* data_ = "";
  std::size_t size_ = 0;
};

}  // namespace reprise::jinja
