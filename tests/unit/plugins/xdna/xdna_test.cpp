#include "plugins/backends/xdna/tail_cache.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_model.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace reprise;
using namespace reprise::xdna;

namespace {

struct Folder : test::ScratchFolder {
  Folder() {
    write("final_32x64x32_8x32x32_1c.xclbin", "MLIR_AIE 32 64 32 8 32 32 1");
    write("insts_32x64x32_8x32x32_1c.txt", "06030100\r\n20\r\n40\r\n20\r\n");
  }
  KernelFile kernel() const { return find_kernels(path()).at(0); }
};

sdk::Offer offer_of(const sdk::Tensor& matrix) {
  return {{"matmul", {0}, {matrix}}, {}, 1, std::bind_front(&sdk::Tensor::read, matrix)};
}

}  // namespace

TEST_CASE("a short buffer never reaches the device") {
  const Folder folder;
  const Kernel kernel({SIMULATOR, 0}, folder.kernel());
  folder.write("final_32x32x32_8x32x32_1c.xclbin", "MLIR_AIE 32 32 32 8 32 32 1");
  folder.write("insts_32x32x32_8x32x32_1c.txt", "06030100\n20\n20\n20\n");
  const Kernel smaller({SIMULATOR, 0}, folder.kernel());
  CHECK_THROWS_WITH(kernel.multiply(smaller.new_b()),
                    "a buffer has 1024 bytes, and the kernel takes 2048");
}

TEST_CASE("the simulator enforces groups and syncs") {
  const Folder folder;
  const Kernel kernel({SIMULATOR, 0}, folder.kernel());
  const Kernel other({SIMULATOR, 0}, folder.kernel());
  CHECK_THROWS_WITH(kernel.multiply(other.new_b()), ContainsSubstring("4 is from another group"));
  const Buffer b = kernel.new_b();
  CHECK_THROWS_WITH(kernel.multiply(b), ContainsSubstring("4 is not synced"));
  b.sync(XDNA_TO_DEVICE);
  CHECK_NOTHROW(kernel.multiply(b));
  kernel.a()[5] ^= 1;
  CHECK_THROWS_WITH(kernel.multiply(b), ContainsSubstring("3 is not synced"));
}

TEST_CASE("a kernel that is not what its name says is refused") {
  const Folder folder;
  folder.write("final_32x64x32_8x32x32_1c.xclbin", "MLIR_AIE 32 32 32 8 32 32 1");
  folder.write("insts_32x64x32_8x32x32_1c.txt", "06030100\n20\n20\n20\n");
  CHECK_THROWS_WITH(Kernel({SIMULATOR, 0}, folder.kernel()), ContainsSubstring("does not compute"));
}

TEST_CASE("the cache knows weights by their content") {
  const Folder folder;
  TailCache cache({SIMULATOR, 0}, folder.kernel());
  test::MemoryTensor first(REPRISE_F32, {40, 100}, "one name");
  test::MemoryTensor twin(REPRISE_F32, {40, 100}, "another");
  std::mt19937 random;
  first.randomize(random, 1);
  twin.bytes = first.bytes;

  Counts counts;
  const auto held = cache.get(offer_of(first.tensor()), counts);
  CHECK((counts.uploads == 4 && counts.dequantizations == 2));
  CHECK(cache.get(offer_of(twin.tensor()), counts) == held);
  CHECK(counts.uploads == 4);

  for (const std::size_t changed : {0, 1999, 3999}) {
    first.bytes = twin.bytes;
    first.put(4 * changed, 9.0F);
    const auto fresh = cache.get(offer_of(first.tensor()), counts);
    const auto scale = [&](const PackedMatrix& matrix) {
      return matrix[changed / 100 / 32][changed % 100 / 64].scales[changed / 100 % 32];
    };
    CHECK(scale(*fresh) != scale(*held));
  }
}
