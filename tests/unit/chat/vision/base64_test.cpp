#include "core/lib/base/base64.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <random>

#include "tests/support/catch.hpp"

namespace reprise::test {
namespace {

std::string encode_base64(const std::string& bytes) {
  std::string text(bytes.size() * 2 + 5, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

TEST_CASE("base64 gives the same bytes in either alphabet, wrapped, and without padding") {
  std::minstd_rand random(1);
  for (const std::size_t size : {0, 1, 2, 3, 4, 3071, 3072, 3073, 3074, 10000}) {
    std::string bytes(size, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random() >> 8);
    std::string text = encode_base64(bytes);
    CHECK(decode_base64(text) == bytes);
    std::erase(text, '=');
    std::ranges::replace(text, '+', '-');
    std::ranges::replace(text, '/', '_');
    CHECK(decode_base64(text) == bytes);
    for (std::size_t at = 0; at < text.size(); at += 77) text.insert(at, " \t\r\n");
    CHECK(decode_base64(text) == bytes);
  }
}

TEST_CASE("a byte that is not base64 is named by its place") {
  for (const char foreign : {'\0', '!', '.', '\v', '\x80', '\xFF'}) {
    CHECK_THROWS_WITH(decode_base64(fmt::format("QU\nJD{}QUJD", foreign)),
                      ContainsSubstring("not base64 at byte 5"));
  }
}

}  // namespace
}  // namespace reprise::test
