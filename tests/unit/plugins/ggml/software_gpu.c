/* A Vulkan driver that is Mesa's software GPU, with a few calls replaced.
 * With SOFTWARE_GPU_KERNELS set to "crash" or "skip", it lists its device but cannot compute.
 * While the file that SOFTWARE_GPU_FULL names exists, no memory of its size or more is given. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { kNotReady = 1, kOutOfDeviceMemory = -2, kInitializationFailed = -3 };

typedef void (*Function)(void);
typedef Function (*Lookup)(void* owner, const char* name);
typedef int (*FenceStatus)(void* device, uint64_t fence);
typedef int (*Allocate)(void* device, const void* info, const void* allocator, void* memory);

static Allocate allocate;
static Lookup instance_function;
static Lookup device_function;
static FenceStatus fence_status;

/* ggml reuses descriptor sets, so a binding that a kernel does not use may name a buffer that is
 * gone. Vulkan allows that, but Mesa 22.3 counts a reference to it, and corrupts the heap. So a
 * buffer's small description is never freed. Its memory is another object, and still is. */
static void keep_buffer(void* device, uint64_t buffer, const void* allocator) {
  (void)device, (void)buffer, (void)allocator;
}

/* ggml spins on this, and here that takes a core from the work that it waits for. */
static int patient_fence_status(void* device, uint64_t fence) {
  const int status = fence_status(device, fence);
  if (status == kNotReady) usleep(200);
  return status;
}

static int allocate_unless_full(void* device, const void* info, const void* allocator,
                                void* memory) {
  const char* file = getenv("SOFTWARE_GPU_FULL");
  const struct {
    int type;
    const void* next;
    uint64_t bytes;
  }* asked = info;
  struct stat limit;
  if (file != NULL && stat(file, &limit) == 0 && asked->bytes >= (uint64_t)limit.st_size) {
    return kOutOfDeviceMemory;
  }
  return allocate(device, info, allocator, memory);
}

static void skip_kernel(void* commands, uint32_t x, uint32_t y, uint32_t z) {
  (void)commands, (void)x, (void)y, (void)z;
}

static Function own_device_function(void* device, const char* name) {
  const Function found = device_function(device, name);
  const char* fault = getenv("SOFTWARE_GPU_KERNELS");
  if (fault != NULL && strcmp(name, "vkCmdDispatch") == 0) {
    return strcmp(fault, "crash") == 0 ? abort : (Function)skip_kernel;
  }
  if (strcmp(name, "vkAllocateMemory") == 0) {
    allocate = (Allocate)found;
    return (Function)allocate_unless_full;
  }
  if (strcmp(name, "vkDestroyBuffer") == 0) return (Function)keep_buffer;
  if (strcmp(name, "vkGetFenceStatus") != 0) return found;
  fence_status = (FenceStatus)found;
  return (Function)patient_fence_status;
}

Function vk_icdGetInstanceProcAddr(void* instance, const char* name) {
  const Function found = instance_function(instance, name);
  if (found == NULL || strcmp(name, "vkGetDeviceProcAddr") != 0) return found;
  device_function = (Lookup)found;
  return (Function)own_device_function;
}

/* Mesa allocates for every workgroup. The server has glibc map each large block anew, which makes
 * a kernel of many workgroups far slower. */
static void keep_freed_memory(void) {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
#endif
}

/* The loader calls this first. */
int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  keep_freed_memory();
  void* mesa = dlopen("libvulkan_lvp.so", RTLD_NOW);
  if (mesa == NULL) return kInitializationFailed;
  int (*negotiate)(uint32_t*) = NULL;
  *(void**)&negotiate = dlsym(mesa, __func__);
  *(void**)&instance_function = dlsym(mesa, "vk_icdGetInstanceProcAddr");
  return negotiate(version);
}
