// An NPU in software, behind the xdna plugin's driver interface. It fails any call that breaks the
// documented contract, where the real device would give garbage.
//
// Its xclbin is the text "MLIR_AIE M K N m k n columns", and its instructions are the words
// {0x06030100, M, K, N}. REPRISE_TEST_NPU_FAILS_AT makes the launch of that number fail.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <reprise/error.hpp>
#include <vector>

#include "plugins/backends/xdna/driver.h"

struct xdna_device {
  int kernels = 0;
  int buffers = 0;
  long launches = 0;
};

struct xdna_kernel {
  xdna_device* device;
  std::int32_t first_group;
  std::uint32_t tokens = 0, inputs = 0, outputs = 0;
};

/// The host's copy and the device's are apart, so only a sync carries bytes over.
struct xdna_buffer {
  xdna_device* device;
  std::uint32_t flags;
  std::int32_t group;
  std::vector<std::int8_t> host;
  std::vector<std::int8_t> own = {};
  bool has_result = false;
};

namespace {
using reprise::sdk::guarded;

void require(bool condition, const std::string& rule) {
  if (!condition) throw reprise::sdk::Failure("simulated NPU: " + rule);
}

reprise_status open_device(std::uint32_t index, xdna_device** device, reprise_error* error) {
  return guarded(error, [&] {
    require(index == 0, "no such device");
    *device = new xdna_device;
  });
}

void close_device(xdna_device* device) {
  if (device->kernels + device->buffers > 0) {
    std::fputs("simulated NPU: closed while in use\n", stderr);
    std::abort();
  }
  delete device;
}

reprise_status load(xdna_device* device, const char* xclbin, xdna_kernel** kernel,
                    reprise_error* error) {
  return guarded(error, [&] {
    static std::int32_t next_group = 0;
    xdna_kernel it{device, next_group += 8};
    std::string name;
    std::uint32_t m = 0, k = 0, n = 0, columns = 0;
    std::ifstream(xclbin) >> name >> it.tokens >> it.inputs >> it.outputs >> m >> k >> n >> columns;
    require(name == "MLIR_AIE" && m * k * n * columns > 0, "not an xclbin");
    require(m % 8 == 0 && k % 8 == 0 && n % 8 == 0 && columns <= 8, "a core's tile is wrong");
    require(it.tokens % (4 * m) == 0 && it.inputs % k == 0 && it.outputs % (n * columns) == 0,
            "the shape is no multiple of the tiles");
    require(device->kernels < 16, "too many xclbins");
    ++device->kernels;
    *kernel = new xdna_kernel(it);
  });
}

reprise_status group(xdna_kernel* kernel, std::int32_t argument, std::int32_t* found,
                     reprise_error* error) {
  return guarded(error, [&] {
    require(argument == 1 || (argument >= 3 && argument <= 5), "that argument is no buffer");
    *found = kernel->first_group + argument;
  });
}

reprise_status allocate(xdna_device* device, std::size_t bytes, std::uint32_t flags,
                        std::int32_t bank, xdna_buffer** buffer, void** mapped,
                        reprise_error* error) {
  return guarded(error, [&] {
    *buffer = new xdna_buffer{device, flags, bank, std::vector<std::int8_t>(bytes, 0x55)};
    *mapped = (*buffer)->host.data();
    ++device->buffers;
  });
}

reprise_status sync_buffer(xdna_buffer* buffer, std::int32_t direction, reprise_error* error) {
  return guarded(error, [&] {
    if (direction == XDNA_TO_DEVICE) {
      buffer->own = buffer->host;
    } else {
      require(buffer->has_result, "a sync from the device before a launch");
      std::ranges::copy(buffer->own, buffer->host.begin());
    }
    buffer->has_result = false;
  });
}

void check_argument(const xdna_kernel& kernel, const xdna_buffer& buffer, std::int32_t argument,
                    std::size_t bytes) {
  const std::string name = "argument " + std::to_string(argument);
  require(buffer.group == kernel.first_group + argument, name + " is from another group");
  require(buffer.flags == (argument == 1 ? 1U << 24 : 1U << 29), name + " has the wrong flag");
  require(buffer.host.size() >= bytes, name + " is too small");
  require(buffer.own == buffer.host && !buffer.has_result, name + " is not synced");
}

reprise_status launch(xdna_kernel* kernel, const xdna_launch* it, reprise_error* error) {
  return guarded(error, [&] {
    const std::size_t tokens = kernel->tokens, inputs = kernel->inputs, outputs = kernel->outputs;
    const std::uint32_t words[] = {0x06030100, kernel->tokens, kernel->inputs, kernel->outputs};
    require(it->opcode == 3 && it->count == std::size(words), "a wrong opcode or count");
    check_argument(*kernel, *it->instructions, 1, sizeof words);
    require(std::memcmp(it->instructions->own.data(), words, sizeof words) == 0,
            "the instructions are another kernel's");
    check_argument(*kernel, *it->a, 3, tokens * inputs);
    check_argument(*kernel, *it->b, 4, inputs * outputs);
    check_argument(*kernel, *it->c, 5, tokens * outputs * 4);
    require(std::ranges::count(it->c->own, 0) == std::ssize(it->c->own), "C is not zeroed");
    const char* failing = std::getenv("REPRISE_TEST_NPU_FAILS_AT");
    require(failing == nullptr || ++kernel->device->launches != std::atol(failing), "timed out");

    for (std::size_t row = 0; row < tokens; ++row) {
      std::vector<std::int32_t> sums(outputs);
      for (std::size_t k = 0; k < inputs; ++k) {
        const auto x = std::int16_t{it->a->own[row * inputs + k]};
        const std::int8_t* weights = &it->b->own[k * outputs];
        for (std::size_t i = 0; i < outputs; ++i)
          sums[i] += static_cast<std::int16_t>(x * weights[i]);
      }
      std::memcpy(&it->c->own[row * outputs * 4], sums.data(), outputs * 4);
    }
    it->c->has_result = true;
  });
}

template <class Object, int xdna_device::*Count>
void destroy(Object* object) {
  --(object->device->*Count);
  delete object;
}

}  // namespace

extern "C" const xdna_driver* reprise_xdna_driver(void) {
  static constexpr xdna_driver kDriver{.size = sizeof(xdna_driver),
                                       .open = open_device,
                                       .close = close_device,
                                       .name = [](const xdna_device*) { return "a simulated NPU"; },
                                       .load = load,
                                       .unload = destroy<xdna_kernel, &xdna_device::kernels>,
                                       .group = group,
                                       .allocate = allocate,
                                       .release = destroy<xdna_buffer, &xdna_device::buffers>,
                                       .sync = sync_buffer,
                                       .launch = launch};
  return &kDriver;
}
