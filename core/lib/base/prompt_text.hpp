// Text on its way from a template to a tokenizer.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace reprise {

/// A rendered prompt that remembers which of its bytes came from the request.
struct PromptText {
  struct Span {
    std::size_t begin = 0;
    std::size_t end = 0;
    bool operator==(const Span&) const = default;
  };

  std::string text;
  /// In order, and disjoint. A control token's spelling that touches one of these is plain text.
  std::vector<Span> literal;
};

}  // namespace reprise
