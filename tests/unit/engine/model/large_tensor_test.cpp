#include <fstream>

#include "core/engine/model/held_tensor.hpp"
#include "core/lib/checkpoint/file_checks.hpp"
#include "plugins/backends/cpu/matrix.hpp"
#include "plugins/backends/cpu/region.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/gguf_builder.hpp"
#include "tests/support/scratch_folder.hpp"

namespace reprise::test {

TEST_CASE("the end of a tensor of 5 GiB is read, packed and decoded") {
  constexpr std::uint64_t kColumns = 1024;
  constexpr std::uint64_t kRows = 5 << 18;
  const ScratchFolder folder;
  const std::string header =
      GgufBuilder{.tensors = {{"large", {kColumns, kRows}, REPRISE_F32}}}.bytes();
  const auto path = folder.write("sparse.gguf", header);
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary)
          .seekp(header.size() + 4 * (kRows * kColumns - 1))
      << raw(127.0F);

  HeldTensor held("large", open_checkpoint(path).tensors.at("large"));
  CHECK(stored_bytes(held.stored()) == std::uint64_t{5} << 30);
  for (const bool quantized : {false, true}) {
    if (quantized) held.hold_as(REPRISE_Q8_0);
    const sdk::Tensor tensor(held.view());
    const cpu::Region untouched(cpu::Matrix(tensor).bytes());
    const cpu::Matrix matrix(tensor, untouched.data());
    matrix.pack(tensor, matrix.panels() - 1);
    std::vector<float> row(kColumns);
    matrix.decode_row(kRows - 1, row.data());
    CHECK(row.back() == 127);
    // Where an offset of 32 bits would have put it.
    matrix.decode_row(kRows - 1 - (1 << 20), row.data());
    CHECK(row.back() == 0);
  }
}

}  // namespace reprise::test
