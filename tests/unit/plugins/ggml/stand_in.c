/* A backend of ggml in the form of a module, as Homebrew builds them. It hands out the Vulkan one,
 * so that the plugins cuda and metal can run where there is only a software GPU.
 * STAND_IN_DRIVER makes it "old", "asserting" or "integrated". */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { kLogError = 4, kIntegratedAttribute = 18 };

static int driver_is(const char* what) {
  const char* driver = getenv("STAND_IN_DRIVER");
  return driver != NULL && strcmp(driver, what) == 0;
}

int ggml_backend_score(void) { return 1; }

/* A real one has this from the CUDA runtime. */
int cudaDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == kIntegratedAttribute && device == 0 && driver_is("integrated");
  return 0;
}

void* ggml_backend_init(void) {
  const char* file = getenv("STAND_IN_LIBRARY");
  if (file == NULL) abort(); /* as a broken driver would */
  void* vulkan = dlopen(file, RTLD_NOW);
  if (driver_is("old")) {
    void (*say)(int, const char*, ...) = NULL;
    *(void**)&say = dlsym(vulkan, "ggml_log_internal");
    say(kLogError, "the driver is too old\n");
    return NULL;
  }
  if (driver_is("asserting")) {
    void (*stop)(const char*, int, const char*, ...) = NULL;
    *(void**)&stop = dlsym(vulkan, "ggml_abort");
    stop("stand_in.c", 1, "no kernel image");
  }
  void* (*entry)(void) = NULL;
  *(void**)&entry = dlsym(vulkan, "ggml_backend_vk_reg");
  return entry();
}
