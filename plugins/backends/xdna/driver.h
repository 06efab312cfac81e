/* The thin layer over XRT. It is a library of its own, so that the plugin loads without XRT and
 * can be tested on a simulated device. Each function is one XRT call. Calls never overlap. */
#ifndef REPRISE_XDNA_DRIVER_H
#define REPRISE_XDNA_DRIVER_H

#include <reprise/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct xdna_device xdna_device;
typedef struct xdna_kernel xdna_kernel; /* an xclbin's kernel, in a hardware context of its own */
typedef struct xdna_buffer xdna_buffer;

/* The arguments of mlir-aie's matrix product. The count is in 32-bit words. */
enum { XDNA_OPCODE, XDNA_INSTRUCTIONS, XDNA_COUNT, XDNA_A, XDNA_B, XDNA_C };
enum { XDNA_RUN_INSTRUCTIONS = 3 };
enum { XDNA_CACHEABLE = 1 << 24, XDNA_HOST_ONLY = 1 << 29 };
enum { XDNA_TO_DEVICE, XDNA_FROM_DEVICE };

typedef struct xdna_launch {
  uint32_t opcode;
  xdna_buffer* instructions;
  uint32_t count;
  xdna_buffer* a;
  xdna_buffer* b;
  xdna_buffer* c;
  uint32_t timeout_ms;
} xdna_launch;

typedef struct xdna_driver {
  size_t size;
  reprise_status (*open)(uint32_t index, xdna_device** device, reprise_error* error);
  /* After its kernels and buffers are gone. */
  void (*close)(xdna_device* device);
  const char* (*name)(const xdna_device* device);
  reprise_status (*load)(xdna_device* device, const char* xclbin, xdna_kernel** kernel,
                         reprise_error* error);
  void (*unload)(xdna_kernel* kernel);
  reprise_status (*group)(xdna_kernel* kernel, int32_t argument, int32_t* group,
                          reprise_error* error);
  reprise_status (*allocate)(xdna_device* device, size_t bytes, uint32_t flags, int32_t group,
                             xdna_buffer** buffer, void** mapped, reprise_error* error);
  void (*release)(xdna_buffer* buffer);
  reprise_status (*sync)(xdna_buffer* buffer, int32_t direction, reprise_error* error);
  /* Waits for the end, and aborts the run after its timeout. The device does not check that the
   * buffers are large enough. */
  reprise_status (*launch)(xdna_kernel* kernel, const xdna_launch* launch, reprise_error* error);
} xdna_driver;

#define XDNA_DRIVER_SYMBOL "reprise_xdna_driver"
__attribute__((visibility("default"))) const xdna_driver* reprise_xdna_driver(void);

#ifdef __cplusplus
}
#endif
#endif
