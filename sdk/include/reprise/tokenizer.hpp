// The base classes of a tokenizer. tokenizer.h has the contract.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "plugin.hpp"
#include "tokenizer.h"
#include "tokenizer_source.hpp"

namespace reprise::sdk {

/// Text with a flag for each byte, which is 1 where the byte is literal and otherwise 0.
struct MarkedText {
  std::string_view bytes;
  std::string_view literal;

  MarkedText slice(std::size_t begin, std::size_t end) const {
    return {bytes.substr(begin, end - begin), literal.substr(begin, end - begin)};
  }
  /// If so, this text is no control token, whatever it spells.
  bool has_literal() const { return literal.find('\1') != std::string_view::npos; }
};

/// One checkpoint's vocabulary, ready for use. Its functions are called from several threads at
/// once.
class TextEncoder {
 public:
  /// The fields mean what those of reprise_tokenizer_facts do. The encoder owns the lists.
  struct Facts {
    std::uint32_t token_count = 0;
    std::uint64_t memory_bytes = 0;
    std::span<const std::int32_t> prefix = {};
    std::span<const std::int32_t> suffix = {};
    std::span<const std::int32_t> end_tokens = {};
    std::int32_t unknown = -1;
    bool is_lossy = false;
    std::uint32_t revision = 0;
  };
  struct Piece {
    std::string_view bytes;  ///< They stay valid for as long as the encoder.
    bool is_control = false;
  };

  virtual ~TextEncoder() = default;

  virtual Facts facts() const noexcept = 0;
  /// `token` is not negative, and is below Facts::token_count.
  virtual Piece piece(std::int32_t token) const noexcept = 0;
  virtual std::vector<std::int32_t> encode(MarkedText text) const = 0;
  /// Returns the token that the checkpoint's files spell in this way, or -1. The default suits a
  /// vocabulary whose files spell tokens as their pieces.
  virtual std::int32_t find_token(std::string_view spelling) const noexcept {
    const auto count = static_cast<std::int32_t>(facts().token_count);
    for (std::int32_t token = 0; token < count; ++token) {
      if (piece(token).bytes == spelling) return token;
    }
    return -1;
  }
};

class TokenizerPlugin : public Plugin {
 public:
  /// Throws a Failure with REPRISE_UNSUPPORTED to pass the checkpoint on to the next plugin.
  virtual std::unique_ptr<TextEncoder> open(Host host, const TokenizerSource& source) const = 0;

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_TOKENIZER_INTERFACE ? &table_ : nullptr;
  }

 private:
  static const TextEncoder& self(const reprise_text_encoder* encoder) {
    return *reinterpret_cast<const TextEncoder*>(encoder);
  }
  static reprise_status call_open(const reprise_tokenizer* table, const reprise_host* host,
                                  const reprise_tokenizer_source* source,
                                  reprise_text_encoder** encoder, reprise_error* error) {
    return guarded(error, [&] {
      const auto& plugin = *static_cast<const TokenizerPlugin*>(table->context);
      auto opened = plugin.open(Host(host), TokenizerSource(source));
      *encoder = reinterpret_cast<reprise_text_encoder*>(opened.release());
    });
  }
  static void call_close(reprise_text_encoder* encoder) { delete &self(encoder); }
  static void call_facts(const reprise_text_encoder* encoder, reprise_tokenizer_facts* room) {
    const TextEncoder::Facts it = self(encoder).facts();
    const reprise_tokenizer_facts facts{.size = sizeof facts,
                                        .token_count = it.token_count,
                                        .unknown = it.unknown,
                                        .is_lossy = it.is_lossy ? 1 : 0,
                                        .revision = it.revision,
                                        .memory_bytes = it.memory_bytes,
                                        .prefix = it.prefix.data(),
                                        .prefix_count = it.prefix.size(),
                                        .suffix = it.suffix.data(),
                                        .suffix_count = it.suffix.size(),
                                        .end_tokens = it.end_tokens.data(),
                                        .end_token_count = it.end_tokens.size()};
    write_sized(facts, room);
  }
  static const char* call_piece(const reprise_text_encoder* encoder, std::int32_t token,
                                std::size_t* length, std::uint32_t* flags) {
    const TextEncoder::Piece piece = self(encoder).piece(token);
    *length = piece.bytes.size();
    *flags = piece.is_control ? REPRISE_TOKEN_CONTROL : 0;
    return piece.bytes.data();
  }
  static std::int32_t call_find_token(const reprise_text_encoder* encoder, const char* spelling,
                                      std::size_t length) {
    return self(encoder).find_token({spelling, length});
  }
  static reprise_status call_encode(const reprise_text_encoder* encoder,
                                    const reprise_tokenizer_input* input, reprise_error* error) {
    return guarded(error, [&] {
      if (!REPRISE_HAS(input, reprise_tokenizer_input, emit)) {
        throw Failure("the host's reprise_tokenizer_input is too short; update Reprise");
      }
      const std::vector<std::int32_t> tokens =
          self(encoder).encode({{input->text, input->length}, {input->literal, input->length}});
      input->emit(input, tokens.data(), tokens.size());
    });
  }

  reprise_tokenizer table_{sizeof table_, this,       call_open,       call_close,
                           call_facts,    call_piece, call_find_token, call_encode};
};

}  // namespace reprise::sdk
