// A tokenizer for any folder with a tokenizer.json: a token for each byte, the control tokens of
// ChatML, and one word. It has the fault that its option names, and none by default.
#include <array>
#include <atomic>
#include <cctype>
#include <chrono>
#include <reprise/tokenizer.hpp>
#include <thread>

namespace {
namespace sdk = reprise::sdk;

constexpr std::array<std::string_view, 2> kControls = {"<|im_start|>", "<|im_end|>"};
constexpr std::int32_t kWord = 256 + kControls.size();
constexpr std::int32_t kTokens = kWord + 1;

class Faulty : public sdk::TextEncoder {
 public:
  explicit Faulty(std::string fault) : fault_(std::move(fault)) {
    for (int byte = 0; byte < 256; ++byte) bytes_ += static_cast<char>(byte);
  }

  Facts facts() const noexcept override {
    return {.token_count = kTokens, .is_lossy = fault_ == "folds case, and says so"};
  }

  Piece piece(std::int32_t token) const noexcept override {
    if (token == kWord) return {" the"};
    return token < 256 ? Piece{{&bytes_[token], 1}} : Piece{kControls[token - 256], true};
  }

  std::int32_t find_token(std::string_view spelling) const noexcept override {
    return fault_ == "finds no spelling" ? -1 : TextEncoder::find_token(spelling);
  }

  std::vector<std::int32_t> encode(sdk::MarkedText text) const override {
    std::vector<std::int32_t> tokens;
    for (std::size_t at = 0; at < text.bytes.size(); at += piece(tokens.back()).bytes.size()) {
      tokens.push_back(token_at(text, at));
      if (fault_ == "quadratic") {
        for (volatile std::size_t back = at; back > 0;) back = back - 1;
      }
    }
    const bool is_odd = text.bytes.starts_with('\x80');
    if (is_odd && fault_ == "range") tokens.push_back(kTokens);
    if (is_odd && fault_ == "memory") tokens.push_back(++calls_ % 256);
    if (fault_ == "shared state" && overlaps_another_call()) tokens.push_back(0);
    return tokens;
  }

 private:
  std::int32_t token_at(sdk::MarkedText text, std::size_t at) const {
    for (std::int32_t id = 256; id < kWord && fault_ != "finds no control"; ++id) {
      const sdk::MarkedText here = text.slice(at, at + piece(id).bytes.size());
      if (here.bytes != piece(id).bytes) continue;
      if (!here.has_literal() || fault_ == "ignores literal") return id;
      if (fault_ == "first byte only" && here.literal.front() == 0) return id;
    }
    if (text.bytes.substr(at).starts_with(" the") && fault_ != "never merges") return kWord;
    const auto byte = static_cast<unsigned char>(text.bytes[at]);
    if (fault_ == "control for a byte" && byte == 0x80) return 256;
    return fault_.starts_with("folds case") ? std::tolower(byte) : byte;
  }

  bool overlaps_another_call() const {
    const int mine = ++calls_;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    return calls_ != mine;
  }

  std::string fault_;
  std::string bytes_;
  mutable std::atomic<int> calls_ = 0;
};

class BrokenTokenizer : public sdk::TokenizerPlugin {
  sdk::Manifest manifest() const override {
    return {"broken_tokenizer",
            "1",
            "Bytes, with a fault",
            {{"fault", REPRISE_OPTION_STRING, "none", "What it gets wrong"}}};
  }

  std::unique_ptr<sdk::TextEncoder> open(sdk::Host host,
                                         const sdk::TokenizerSource& source) const override {
    const std::string fault = host.option("fault");
    if (!source.has_file("tokenizer.json") && fault != "takes anything") {
      throw sdk::Failure(fault == "no reason" ? "" : "there is no tokenizer.json",
                         fault == "stops the search" ? REPRISE_FAILED : REPRISE_UNSUPPORTED);
    }
    return std::make_unique<Faulty>(fault);
  }
};

}  // namespace

REPRISE_PLUGIN(BrokenTokenizer)
