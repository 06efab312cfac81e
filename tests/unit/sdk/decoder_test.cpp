#include <map>
#include <reprise/decoder.hpp>

#include "tests/support/catch.hpp"

namespace reprise::sdk {
namespace {

/// The config.json of a folder with a context of 4,096 tokens.
struct Folder {
  std::map<std::string, double> numbers = {};
  std::map<std::string, std::string> texts = {};

  void open(const DecoderOptions& options = {}) {
    numbers.insert({{"num_hidden_layers", 1},
                    {"num_attention_heads", 1},
                    {"hidden_size", 32},
                    {"max_position_embeddings", 4096}});
    const reprise_checkpoint view{
        sizeof view, REPRISE_FORMAT_HUGGING_FACE, "any", this, number, text, tensor};
    const Decoder decoder(Checkpoint(&view), options);
  }

  static const double* number(const reprise_checkpoint* view, const char* key, std::size_t* count) {
    const auto& all = static_cast<const Folder*>(view->context)->numbers;
    *count = 1;
    return all.contains(key) ? &all.at(key) : nullptr;
  }
  static const char* text(const reprise_checkpoint* view, const char* key, std::size_t index) {
    const auto& all = static_cast<const Folder*>(view->context)->texts;
    return index == 0 && all.contains(key) ? all.at(key).c_str() : nullptr;
  }
  static const reprise_tensor* tensor(const reprise_checkpoint* /*view*/, const char* /*name*/) {
    return nullptr;
  }
};

TEST_CASE(
    "a decoder refuses another activation under each of its names, unless the family has it") {
  const std::string key = GENERATE("hidden_act", "hidden_activation");
  CHECK_NOTHROW(Folder{.texts = {{key, "silu"}}}.open());
  Folder folder{.texts = {{key, "gelu"}}};
  CHECK_THROWS_WITH(folder.open(), ContainsSubstring(key + " = gelu is not supported"));
  CHECK_NOTHROW(folder.open({.own_activation = true}));
}

TEST_CASE("a decoder refuses a sliding window, unless it is off or hides nothing") {
  const auto open = [](std::map<std::string, double> numbers) {
    Folder{std::move(numbers)}.open();
  };
  CHECK_THROWS_WITH(open({{"sliding_window", 4095}}), ContainsSubstring("sliding_window = 4095"));
  CHECK_THROWS_WITH(open({{"use_sliding_window", 1}}), ContainsSubstring("use_sliding_window"));
  CHECK_NOTHROW(open({{"sliding_window", 16}, {"use_sliding_window", 0}}));
  CHECK_NOTHROW(open({{"sliding_window", 4096}}));
}

}  // namespace
}  // namespace reprise::sdk
