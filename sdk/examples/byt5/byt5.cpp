// ByT5's tokenizer: a token for each byte, and the control tokens of tokenizer_config.json.
#include <cstdlib>
#include <map>
#include <reprise/tokenizer.hpp>

using namespace reprise::sdk;

constexpr std::int32_t kFirstByte = 3;  // The ids below are <pad>, </s> and <unk>.

class Bytes : public TextEncoder {
 public:
  // What the source gives lasts only until `open` returns, so the spellings are copied.
  explicit Bytes(const JsonNode& added) {
    for (int byte = 0; byte < 256; ++byte) pieces_[kFirstByte + byte] = static_cast<char>(byte);
    for (std::size_t i = 0; i < added.size(); ++i) {
      const std::string name(added.at(i).name());
      const std::string spelling(added.at(i)["content"].text());
      const long id = std::strtol(name.c_str(), nullptr, 10);
      if (name != std::to_string(id) || id < 0 || id > 4096 || is_byte(id) || spelling.empty()) {
        throw Failure("tokenizer_config.json has a bad added token " + name + "; fetch it again");
      }
      pieces_.resize(std::max<std::size_t>(pieces_.size(), id + 1));
      pieces_[id] = spelling;
      controls_[spelling] = static_cast<std::int32_t>(id);
    }
  }

  Facts facts() const noexcept override {
    return {static_cast<std::uint32_t>(pieces_.size()), 256 * pieces_.size()};
  }

  Piece piece(std::int32_t token) const noexcept override {
    return {pieces_[token], !is_byte(token)};
  }

  std::vector<std::int32_t> encode(MarkedText text) const override {
    std::vector<std::int32_t> tokens;
    for (std::size_t at = 0; at < text.bytes.size(); at += pieces_[tokens.back()].size()) {
      tokens.push_back(kFirstByte + static_cast<unsigned char>(text.bytes[at]));
      // Of two spellings that start here, the map has the longer one later.
      for (const auto& [spelling, id] : controls_) {
        const MarkedText here = text.slice(at, at + spelling.size());
        if (here.bytes == spelling && !here.has_literal()) tokens.back() = id;
      }
    }
    return tokens;
  }

 private:
  static bool is_byte(long id) { return id >= kFirstByte && id < kFirstByte + 256; }

  std::vector<std::string> pieces_ = std::vector<std::string>(kFirstByte + 256);
  std::map<std::string, std::int32_t> controls_;
};

class ByT5 : public TokenizerPlugin {
  Manifest manifest() const override { return {"byt5", "1.0", "A token for each byte"}; }

  std::unique_ptr<TextEncoder> open(Host /*host*/, const TokenizerSource& source) const override {
    const std::string file = "tokenizer_config.json";
    const JsonNode config = source.has_file(file) ? source.read_json(file) : JsonNode();
    if (config["tokenizer_class"].text() != "ByT5Tokenizer") {
      throw Failure("the model's tokenizer_class is not ByT5Tokenizer", REPRISE_UNSUPPORTED);
    }
    return std::make_unique<Bytes>(config["added_tokens_decoder"]);
  }
};

REPRISE_PLUGIN(ByT5)
