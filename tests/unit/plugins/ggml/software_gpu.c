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
static Allocate create_shader;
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

/* ggml's kernels ask for their loops to be unrolled. LLVM then takes seconds for each, and many
 * minutes for attention with large heads. Innermost loops must still be: Mesa ends a kernel's loops
 * after 65,535 rounds in all. */
static void roll_outer_loops(uint32_t* words, size_t count) {
  enum { kHeaderWords = 5, kOpLoopMerge = 246, kOpLabel = 248, kUnroll = 1, kDontUnroll = 2 };
  enum { kEndLabel = 1, kControl = 3 };
  uint32_t* open_loop = NULL;
  for (size_t at = kHeaderWords; at + kControl < count; at += words[at] >> 16) {
    const uint32_t op = words[at] & 0xFFFF;
    if (op == kOpLoopMerge) {
      if (open_loop != NULL && open_loop[kControl] == kUnroll) open_loop[kControl] = kDontUnroll;
      open_loop = &words[at];
    } else if (op == kOpLabel && open_loop != NULL && words[at + 1] == open_loop[kEndLabel]) {
      open_loop = NULL;
    }
  }
}

static int create_rolled_shader(void* device, const void* info, const void* allocator,
                                void* shader) {
  struct ShaderInfo {
    int type;
    const void* next;
    uint32_t flags;
    size_t bytes;
    const uint32_t* words;
  } rolled = *(const struct ShaderInfo*)info;
  const size_t count = rolled.bytes / sizeof *rolled.words;
  uint32_t* words = calloc(count, sizeof *words);
  if (words == NULL) return kOutOfDeviceMemory;
  for (size_t at = 0; at < count; ++at) words[at] = rolled.words[at];
  roll_outer_loops(words, count);
  rolled.words = words;
  const int status = create_shader(device, &rolled, allocator, shader);
  free(words);
  return status;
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
  if (strcmp(name, "vkCreateShaderModule") == 0) {
    create_shader = (Allocate)found;
    return (Function)create_rolled_shader;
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
