/* A backend of ggml in the form of a module, as Homebrew builds them. It hands out the Vulkan one,
 * so that the plugins cuda and metal can run where there is only a software GPU. */
#include <dlfcn.h>
#include <stdlib.h>

int ggml_backend_score(void) { return 1; }

void* ggml_backend_init(void) {
  const char* file = getenv("STAND_IN_LIBRARY");
  if (file == NULL) abort(); /* as a broken driver would */
  void* (*entry)(void) = NULL;
  *(void**)&entry = dlsym(dlopen(file, RTLD_NOW), "ggml_backend_vk_reg");
  return entry();
}
