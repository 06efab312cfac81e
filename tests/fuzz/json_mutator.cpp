// Changes of bytes seldom leave JSON valid, so the fuzzers of requests and schemas would mostly
// test the JSON parser. Most of their mutations therefore change values, after the input's first
// byte.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "tests/fuzz/target.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace reprise::test {
namespace {

struct Parts {
  std::vector<Json*> values;
  std::vector<std::string> keys;

  void collect(Json& value) {
    values.push_back(&value);
    if (!value.is_structured()) return;
    for (auto member = value.begin(); member != value.end(); ++member) {
      if (value.is_object()) keys.push_back(member.key());
      collect(*member);
    }
  }
};

/// The values and keys of all seeds, and some awkward ones.
const Parts& stock() {
  static Json all = parse_json(
      R"([null, true, false, 0, -1, 1, 0.5, 1e-30, 1e300, -1e19, 4294967295, 4294967296, "", "#",
          18446744073709551615, -9223372036854775808, [], {}, [[]], "\u0000\n\"", "</parameter>"])",
      "the stock");
  static const Parts parts = [] {
    for (const std::string& seed : seeds()) all.push_back(parse_json(seed.substr(1), "a seed"));
    Parts found;
    found.collect(all);
    return found;
  }();
  return parts;
}

void mutate_string(std::string& text) {
  const std::size_t size = text.size();
  text.resize(size + 16);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(text.data()), size, text.size()));
}

void mutate(Json& root, std::minstd_rand& random) {
  const auto pick = [&random](const auto& list) { return list[random() % list.size()]; };
  Parts parts;
  parts.collect(root);
  Json& place = *pick(parts.values);
  constexpr std::size_t kAwkward = 22;
  const std::size_t way = random() % 4;
  Json other = way == 0   ? *stock().values[1 + random() % kAwkward]
               : way == 1 ? *pick(parts.values)
                          : *pick(stock().values);
  if (random() % 4 == 0 || !(place.is_structured() || place.is_string())) {
    place = std::move(other);
  } else if (place.is_string()) {
    mutate_string(place.get_ref<std::string&>());
  } else if (!place.empty() && random() % 2 == 0) {
    place.erase(std::next(place.begin(), std::ptrdiff_t(random() % place.size())));
  } else if (place.is_array()) {
    place.push_back(std::move(other));
  } else {
    place[pick(stock().keys)] = std::move(other);
  }
}

}  // namespace
}  // namespace reprise::test

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) try {
  std::minstd_rand random(seed);
  if (size < 2 || random() % 8 == 0) return LLVMFuzzerMutate(data, size, most);
  reprise::Json root = reprise::parse_json({reinterpret_cast<char*>(data) + 1, size - 1}, "it");
  reprise::test::mutate(root, random);
  const std::string text = reprise::dump_json(root);
  if (text.size() >= most) return LLVMFuzzerMutate(data, size, most);
  std::ranges::copy(text, data + 1);
  return text.size() + 1;
} catch (const reprise::Error&) {
  return LLVMFuzzerMutate(data, size, most);
}
