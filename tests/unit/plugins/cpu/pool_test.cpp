#include "plugins/backends/cpu/pool.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <random>
#include <thread>

#include "tests/support/catch.hpp"

namespace reprise::cpu {
namespace {

constexpr std::size_t kPieces = 64;

#ifdef __linux__
TEST_CASE("what is withheld is not resident, however much of the rest is then touched") {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t piece = 48 * page;
  Pool pool(piece, kPieces);
  const auto touch = [&](std::size_t count) {
    auto taken = pool.take(count).value_or(std::vector<Pool::Piece>());
    REQUIRE(taken.size() == count);
    for (const Pool::Piece each : taken) std::memset(pool.data(each), 1, piece);
    return taken;
  };
  std::mt19937 random(1);
  for (const std::size_t withheld : {20, 0, 63, 5, 40, 0}) {
    REQUIRE(pool.withhold(withheld));
    std::vector<Pool::Piece> taken = touch(kPieces - withheld);
    CHECK(!pool.take(1));
    CHECK(!pool.withhold(withheld + 1));
    std::vector<unsigned char> resident(kPieces * piece / page);
    REQUIRE(mincore(pool.data(0), kPieces * piece, resident.data()) == 0);
    CHECK(std::ranges::count(resident, 1) * page == (kPieces - withheld) * piece);
    std::ranges::shuffle(taken, random);
    for (const Pool::Piece each : taken) pool.release(each);
  }
}
#endif

TEST_CASE("pieces that are in use keep their bytes while another thread withholds the others") {
  constexpr std::size_t kOddBytes = 21'000;  // Neighbours share one of the system's pages.
  Pool pool(kOddBytes, kPieces);
  std::atomic<bool> done = false;
  std::thread lender([&] {
    for (std::mt19937 random(1); !done;) pool.withhold(random() % kPieces);
  });
  std::mt19937 random(2);
  const std::vector<std::byte> filled(kOddBytes, std::byte{7});
  std::vector<Pool::Piece> held;
  int damaged = 0;
  for (int round = 0; round < 3000; ++round) {
    for (const Pool::Piece each : pool.take(random() % 3).value_or(std::vector<Pool::Piece>())) {
      std::ranges::copy(filled, pool.data(held.emplace_back(each)));
    }
    if (held.size() <= random() % 32) continue;
    std::ranges::shuffle(held, random);
    damaged += std::memcmp(pool.data(held.back()), filled.data(), kOddBytes) != 0 ? 1 : 0;
    pool.release(held.back());
    held.pop_back();
  }
  done = true;
  lender.join();
  CHECK(damaged == 0);
}

}  // namespace
}  // namespace reprise::cpu
