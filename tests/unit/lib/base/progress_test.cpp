#include "core/lib/base/progress.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "core/lib/base/file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace {

/// How many lines the log gets from work that goes evenly for so many seconds.
std::ptrdiff_t progress_lines(int seconds) {
  constexpr int kSteps = 1000;
  const reprise::test::ScratchFolder folder;
  const auto log = folder.write("log", "");
  const int console = dup(STDERR_FILENO);
  const int file = open(log.c_str(), O_WRONLY);
  dup2(file, STDERR_FILENO);
  reprise::ByteProgress progress("loading", std::uint64_t{kSteps} << 20);
  const auto start = reprise::ByteProgress::Clock::now();
  for (int step = 1; step <= kSteps; ++step) {
    progress.update(std::uint64_t(step) << 20, start + std::chrono::milliseconds(step * seconds));
  }
  dup2(console, STDERR_FILENO);
  close(console);
  close(file);
  return std::ranges::count(reprise::read_text_file(log, 1 << 20), '\n');
}

}  // namespace

TEST_CASE("a log gets progress sparingly, but at least each minute") {
  CHECK(progress_lines(1) == 0);
  CHECK(progress_lines(22) == 4);
  CHECK(progress_lines(200) == 10);
  CHECK(progress_lines(3000) == 50);
}
