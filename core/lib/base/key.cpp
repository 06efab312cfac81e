#include "core/lib/base/key.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <stdexcept>

namespace reprise {
namespace {

void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL cannot compute SHA-256; check its set-up");
}

/// Looking it up for each key would cost more than hashing a page's tokens.
const EVP_MD* sha256() {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return algorithm;
}

}  // namespace

std::string to_hex(const Key& key) {
  std::string hex;
  for (const std::uint8_t byte : key) hex += fmt::format("{:02x}", byte);
  return hex;
}

KeyBuilder::KeyBuilder(std::string_view purpose) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require(context_ && EVP_DigestInit_ex(context_.get(), sha256(), nullptr) == 1);
  text(purpose);
}

KeyBuilder::KeyBuilder(const KeyBuilder& other) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require(context_ && EVP_MD_CTX_copy_ex(context_.get(), other.context_.get()) == 1);
}

KeyBuilder& KeyBuilder::bytes(std::span<const std::byte> bytes) {
  require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  return *this;
}

Key KeyBuilder::finish() const {
  Key key{};
  require(EVP_DigestFinal_ex(KeyBuilder(*this).context_.get(), key.data(), nullptr) == 1);
  return key;
}

}  // namespace reprise
