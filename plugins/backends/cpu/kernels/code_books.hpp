// The code books of GGUF's IQ types, as the kernels read them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <reprise/code_books.hpp>

#include "layout.hpp"

namespace reprise::cpu {

/// What a book makes of a weight's stored bits. With an IQ3 grid, those are a magnitude, plus 8 if
/// the weight is negative.
constexpr int book_value(Book book, std::size_t nibble) {
  if (book == Book::iq4) return sdk::kIq4Values[nibble];
  if (book == Book::fp4) return sdk::kFp4Values[nibble];
  if (book == Book::iq1) return sdk::kIq1Values[nibble % 8];
  if (book == Book::iq2_s || book == Book::iq2_xs || book == Book::iq2_xxs)
    return sdk::kIq2Values[nibble % 8];
  const int magnitude =
      (book == Book::iq3_xxs ? sdk::kIq3XxsMagnitudes : sdk::kIq3SMagnitudes)[nibble % 8];
  return nibble < 8 ? magnitude : -magnitude;
}

/// A book as Isa::translate reads it: the code for each nibble, four times over.
template <reprise_type Type>
alignas(64) inline constexpr std::array<std::uint8_t, 64> kBookCodes = [] {
  constexpr Layout kLayout = layout_of(Type);
  std::array<std::uint8_t, 64> codes{};
  for (std::size_t i = 0; i < codes.size(); ++i)
    codes[i] = static_cast<std::uint8_t>(book_value(kLayout.book, i % 16) + kLayout.zero);
  return codes;
}();

}  // namespace reprise::cpu
