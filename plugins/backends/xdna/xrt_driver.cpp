// driver.h on XRT. It has been compiled against the headers of XRT 2.26, and never run.
#include <xrt/experimental/xrt_xclbin.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <chrono>
#include <memory>
#include <reprise/error.hpp>

#include "driver.h"

struct xdna_device {
  xrt::device handle;
  std::string name = handle.get_info<xrt::info::device::name>();
};
struct xdna_kernel {
  xrt::hw_context context;
  xrt::kernel handle;
};
struct xdna_buffer {
  xrt::bo handle;
};

namespace {
using reprise::sdk::Failure;
using reprise::sdk::guarded;

static_assert(XDNA_CACHEABLE == XCL_BO_FLAGS_CACHEABLE && XDNA_HOST_ONLY == XRT_BO_FLAGS_HOST_ONLY);

std::string kernel_name(const xrt::xclbin& file) {
  for (const auto& kernel : file.get_kernels()) {
    if (kernel.get_name().starts_with("MLIR_AIE")) return kernel.get_name();
  }
  throw Failure("it has no kernel named MLIR_AIE");
}

reprise_status open_device(std::uint32_t index, xdna_device** device, reprise_error* error) {
  return guarded(error, [&] { *device = new xdna_device{xrt::device(index)}; });
}

reprise_status load(xdna_device* device, const char* xclbin, xdna_kernel** kernel,
                    reprise_error* error) {
  return guarded(error, [&] {
    const xrt::xclbin file{std::string(xclbin)};
    device->handle.register_xclbin(file);
    const xrt::hw_context context(device->handle, file.get_uuid());
    *kernel = new xdna_kernel{context, xrt::kernel(context, kernel_name(file))};
  });
}

reprise_status group(xdna_kernel* kernel, std::int32_t argument, std::int32_t* found,
                     reprise_error* error) {
  return guarded(error, [&] { *found = kernel->handle.group_id(argument); });
}

reprise_status allocate(xdna_device* device, std::size_t bytes, std::uint32_t flags,
                        std::int32_t bank, xdna_buffer** buffer, void** mapped,
                        reprise_error* error) {
  return guarded(error, [&] {
    xrt::bo handle(device->handle, bytes, flags, static_cast<xrt::memory_group>(bank));
    *mapped = handle.map();
    *buffer = new xdna_buffer{handle};
  });
}

reprise_status sync_buffer(xdna_buffer* buffer, std::int32_t direction, reprise_error* error) {
  return guarded(error, [&] {
    buffer->handle.sync(direction == XDNA_TO_DEVICE ? XCL_BO_SYNC_BO_TO_DEVICE
                                                    : XCL_BO_SYNC_BO_FROM_DEVICE);
  });
}

reprise_status launch(xdna_kernel* kernel, const xdna_launch* it, reprise_error* error) {
  return guarded(error, [&] {
    xrt::run run = kernel->handle(it->opcode, it->instructions->handle, it->count, it->a->handle,
                                  it->b->handle, it->c->handle);
    const ert_cmd_state state = run.wait(std::chrono::milliseconds(it->timeout_ms));
    // XRT lets it run on, with buffers that the caller is about to free.
    if (state == ERT_CMD_STATE_TIMEOUT) run.abort();
    if (state != ERT_CMD_STATE_COMPLETED) {
      throw Failure("a launch ended in XRT's state " + std::to_string(state));
    }
  });
}

}  // namespace

extern "C" const xdna_driver* reprise_xdna_driver(void) {
  static constexpr xdna_driver kDriver{
      .size = sizeof(xdna_driver),
      .open = open_device,
      .close = [](xdna_device* device) { delete device; },
      .name = [](const xdna_device* device) { return device->name.c_str(); },
      .load = load,
      .unload = [](xdna_kernel* kernel) { delete kernel; },
      .group = group,
      .allocate = allocate,
      .release = [](xdna_buffer* buffer) { delete buffer; },
      .sync = sync_buffer,
      .launch = launch};
  return &kDriver;
}
