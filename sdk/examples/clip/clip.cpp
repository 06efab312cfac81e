// A history compressor that keeps only the start of each older message.
#include <reprise/compressor.hpp>

using namespace reprise::sdk;

class Clipper : public Editor {
 public:
  explicit Clipper(std::size_t kept) : kept_(kept) {}

  void start(std::uint32_t context) override { context_ = context; }

  // Each epoch costs a miss, so the next one waits until half of the room that is left has filled.
  std::uint32_t high_water(std::uint32_t settled) const noexcept override {
    return (context_ + std::min(settled, context_)) / 2;
  }

  std::string compress(History history) override {
    for (std::size_t i = 0; i + 1 < history.size(); ++i) {
      if (history[i].role == REPRISE_ROLE_SYSTEM) continue;
      for (std::size_t field = 0; field < history[i].field_count; ++field) {
        const std::string_view text = text_of(*history[i].fields[field]);
        if (text.size() <= 2 * kept_ || history[i].fields[field]->cut_count > 0) continue;
        std::size_t end = kept_;
        while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // to the start of a character
        history.cut(i, field, std::vector{Cut{end, text.size(), "[...]"}});
      }
    }
    return "clip";
  }

 private:
  std::size_t kept_;
  std::uint32_t context_ = 0;
};

class Clip : public HistoryCompressor {
  Manifest manifest() const override {
    return {"clip",
            "1.0",
            "Keeps the start of older messages",
            {{"keep", REPRISE_OPTION_INTEGER, "200", "Bytes that stay of each", {}, 8, 1e6}}};
  }
  std::unique_ptr<Editor> open(Host host) const override {
    return std::make_unique<Clipper>(host.integer_option("keep"));
  }
};

REPRISE_PLUGIN(Clip)
