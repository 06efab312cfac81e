#include "core/lib/base/base64.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <cctype>

#include "core/lib/base/error.hpp"

namespace reprise {
namespace {

constexpr std::size_t kDigitsAtOnce = 4096;

/// OpenSSL takes only whole groups of four digits, so the last is filled up and cut off again.
void append_decoded(std::string& digits, std::string& bytes) {
  const std::size_t start = bytes.size();
  const std::size_t count = digits.size() * 3 / 4;
  digits.resize((digits.size() + 3) / 4 * 4, 'A');
  bytes.resize(start + digits.size() / 4 * 3);
  EVP_DecodeBlock(reinterpret_cast<unsigned char*>(&bytes[start]),
                  reinterpret_cast<const unsigned char*>(digits.data()),
                  static_cast<int>(digits.size()));
  bytes.resize(start + count);
  digits.clear();
}

}  // namespace

std::string decode_base64(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3 + 3);
  std::string digits;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const char next = text[index];
    // The program keeps the "C" locale.
    if (std::isalnum(static_cast<unsigned char>(next)) != 0 || next == '+' || next == '/') {
      digits += next;
    } else if (next == '-' || next == '_') {
      digits += next == '-' ? '+' : '/';
    } else if (std::string_view("= \t\r\n").find(next) == std::string_view::npos) {
      throw Error(fmt::format("it is not base64 at byte {}; encode the file as base64", index));
    }
    if (digits.size() == kDigitsAtOnce) append_decoded(digits, bytes);
  }
  append_decoded(digits, bytes);
  return bytes;
}

std::string encode_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

}  // namespace reprise
