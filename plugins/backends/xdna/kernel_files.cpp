#include "kernel_files.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <optional>
#include <reprise/error.hpp>
#include <sstream>

namespace reprise::xdna {
namespace {
namespace fs = std::filesystem;

constexpr std::size_t kCoreRows = 4;
/// Sums of that many products of bytes still fit 32 bits.
constexpr std::size_t kLargestExtent = 65536;
constexpr std::uintmax_t kLargestInstructions = 16 << 20;
constexpr const char* kWayOut = "; make the files with xdna_kernels.py, see docs/backends.md";

std::optional<KernelFile> read_name(const fs::path& file) {
  Shape shape{};
  Shape tile{};
  std::size_t columns = 0;
  const std::string stem = file.stem().string();
  if (file.extension() != ".xclbin" ||
      std::sscanf(stem.c_str(), "final_%9zux%9zux%9zu_%9zux%9zux%9zu_%9zuc", &shape.tokens,
                  &shape.inputs, &shape.outputs, &tile.tokens, &tile.inputs, &tile.outputs,
                  &columns) != 7) {
    return {};
  }
  const auto tiles = [](std::size_t whole, std::size_t part) {
    return whole > 0 && whole <= kLargestExtent && part > 0 && whole % part == 0;
  };
  if (!tiles(shape.tokens, kCoreRows * tile.tokens) || !tiles(shape.inputs, tile.inputs) ||
      !tiles(shape.outputs, columns * tile.outputs)) {
    throw sdk::Failure(file.string() +
                       " has a shape that is no multiple of its tiles, or is over " +
                       std::to_string(kLargestExtent) + kWayOut);
  }
  for (const char* ending : {".bin", ".txt"}) {
    const fs::path twin = file.parent_path() / ("insts" + stem.substr(stem.find('_')) + ending);
    if (fs::exists(twin)) return KernelFile{shape, file, twin};
  }
  throw sdk::Failure(file.string() + " lacks its file of instructions" + kWayOut);
}

}  // namespace

std::string Shape::name() const {
  return std::to_string(tokens) + 'x' + std::to_string(inputs) + 'x' + std::to_string(outputs);
}

std::vector<KernelFile> find_kernels(const fs::path& folder) {
  std::vector<KernelFile> found;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
    if (auto kernel = read_name(entry.path())) found.push_back(std::move(*kernel));
  }
  if (found.empty()) {
    throw sdk::Failure("there is no kernel in plugin.xdna.kernels (" + folder.string() + ")" +
                       kWayOut);
  }
  std::ranges::sort(found, {}, &KernelFile::xclbin);
  return found;
}

std::vector<std::uint32_t> read_instructions(const fs::path& file) {
  const std::uintmax_t size = fs::file_size(file);
  std::string bytes(std::min(size, kLargestInstructions), '\0');
  std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  std::vector<std::uint32_t> words;
  if (bytes.find_first_not_of("0123456789abcdefABCDEF\r\n") == bytes.npos) {
    std::istringstream lines(bytes);
    for (std::uint32_t word = 0; lines >> std::hex >> word;) words.push_back(word);
    if (!lines.eof()) words.clear();
  } else if (bytes.size() % 4 == 0) {
    words.resize(bytes.size() / 4);
    std::memcpy(words.data(), bytes.data(), bytes.size());
  }
  if (words.empty() || size > kLargestInstructions) {
    throw sdk::Failure(file.string() + " is not a stream of instructions of at most 16 MiB" +
                       kWayOut);
  }
  return words;
}

}  // namespace reprise::xdna
