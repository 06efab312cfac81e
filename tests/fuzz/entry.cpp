// libFuzzer's entry points. With --seeds=FOLDER, the target's seeds are first written there.
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>

#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "tests/fuzz/target.hpp"

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  reprise::log::set_level(reprise::log::Level::error);
  constexpr std::string_view kFlag = "--seeds=";
  for (const std::string_view argument : std::span(*argv, *argc)) {
    if (!argument.starts_with(kFlag)) continue;
    const std::filesystem::path folder = argument.substr(kFlag.size());
    std::filesystem::create_directories(folder);
    int number = 0;
    for (const std::string& seed : reprise::test::seeds()) {
      reprise::test::fuzz(seed);
      std::ofstream(folder / ("seed-" + std::to_string(++number)), std::ios::binary) << seed;
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    reprise::test::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const reprise::Error& error) {
    reprise::test::expect(*error.what() != '\0', "a refusal has a message");
  }
  return 0;
}
