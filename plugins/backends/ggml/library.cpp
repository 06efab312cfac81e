#include "library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <reprise/error.hpp>
#include <set>

#include "messages.hpp"

namespace reprise::ggml {
namespace {

namespace fs = std::filesystem;

/// libggml-NAME, and its variants for several processors. Packages that build the backends as
/// modules keep them beside the library folder.
std::set<fs::path> files_of(const std::string& name, const fs::path& folder) {
  std::vector<fs::path> places = {folder, folder / "../libexec", folder / "../bin"};
  if (folder == REPRISE_GGML_LIBRARY) places.emplace_back(REPRISE_GGML_MODULES);
  std::set<fs::path> files;
  for (const fs::path& place : places) {
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(place, ignored)) {
      const fs::path& file = entry.path();
      const std::string stem = file.stem();
      if ((file.extension() == ".so" || file.extension() == ".dylib") &&
          (stem == "libggml-" + name || stem.starts_with("libggml-" + name + "-"))) {
        files.insert(file);
      }
    }
    if (!files.empty()) return files;
  }
  throw sdk::Failure(folder.string() + " has no libggml-" + name, REPRISE_UNSUPPORTED);
}

template <class Function>
Function* symbol(void* library, const std::string& name) {
  return reinterpret_cast<Function*>(dlsym(library, name.c_str()));
}

/// Of several variants, the one that says that it suits this machine best.
void* open_best(const std::string& name, const fs::path& folder) {
  void* best = nullptr;
  int best_score = 0;
  std::string reason = "it does not suit this machine";
  for (const fs::path& file : files_of(name, folder)) {
    void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      reason = dlerror();
      continue;
    }
    const auto scorer = symbol<int()>(library, "ggml_backend_score");
    if (const int score = scorer != nullptr ? scorer() : 1; score > best_score) {
      best_score = score;
      std::swap(best, library);
    }
    if (library != nullptr) dlclose(library);
  }
  if (best != nullptr) return best;
  // The libraries that ggml's packages leave out are the drivers'.
  const bool needs_driver = name != "base" && name != "cpu";
  throw sdk::Failure("libggml-" + name + " does not load: " + reason +
                     (needs_driver ? "; install or update the GPU's driver" : ""));
}

template <class Function>
void bind_function(void* library, const char* name, Function*& function) {
  function = symbol<Function>(library, name);
  if (function == nullptr) throw sdk::Failure(std::string("libggml-base lacks ") + name);
}

void open_base(const fs::path& folder) {
  static bool is_open = false;
  if (is_open) return;
  void* base = open_best("base", folder);
  bind_function(base, "ggml_version", ggml_version);
  // The numbers of ops and the layout of tensors change between versions.
  if (const std::string found = ggml_version(); found != REPRISE_GGML_VERSION) {
    throw sdk::Failure(
        "it was built for ggml " REPRISE_GGML_VERSION ", and " + folder.string() + " has " + found,
        REPRISE_UNSUPPORTED);
  }
#define REPRISE_BIND(name) bind_function(base, #name, name);
  REPRISE_GGML_FUNCTIONS(REPRISE_BIND)
#undef REPRISE_BIND
  take_messages();
  is_open = true;
}

/// ggml 0.12 calls every CUDA device a card, so this asks the CUDA runtime that `library` links.
bool cuda_calls_it_integrated(void* library, std::size_t device) {
  constexpr int kIntegrated = 18;  // cudaDevAttrIntegrated
  const auto ask = symbol<int(int*, int, int)>(library, "cudaDeviceGetAttribute");
  int answer = 0;
  return ask != nullptr && ask(&answer, kIntegrated, static_cast<int>(device)) == 0 && answer != 0;
}

std::vector<Card> list_cards(void* library, ggml_backend_reg_t registry) {
  std::vector<Card> cards;
  for (std::size_t i = 0; i < ggml_backend_reg_dev_count(registry); ++i) {
    ggml_backend_dev_props it{};
    ggml_backend_dev_get_props(ggml_backend_reg_dev_get(registry, i), &it);
    // With GGML_CUDA_ENABLE_UNIFIED_MEMORY, a card's free memory is the host's.
    cards.push_back(
        {it.description, it.memory_total, std::min(it.memory_free, it.memory_total),
         it.type == GGML_BACKEND_DEVICE_TYPE_IGPU || cuda_calls_it_integrated(library, i)});
  }
  return cards;
}

}  // namespace

const Library& open_library(const std::string& name, const std::string& folder) {
  static std::map<std::string, Library> opened;
  if (const auto found = opened.find(name); found != opened.end()) return found->second;
  open_base(folder);
  void* library = open_best(name, folder);
  auto entry = symbol<ggml_backend_reg_t()>(library, "ggml_backend_init");
  if (entry == nullptr) {
    const std::string short_name = name == "vulkan" ? "vk" : name;
    entry = symbol<ggml_backend_reg_t()>(library, "ggml_backend_" + short_name + "_reg");
  }
  if (entry == nullptr) throw sdk::Failure("libggml-" + name + " is no backend of ggml");
  // It is null where the driver does not start.
  ggml_backend_reg_t registry = entry();
  return opened[name] = {registry, registry ? list_cards(library, registry) : std::vector<Card>(),
                         symbol<int()>(library, "cudaGetLastError")};
}

}  // namespace reprise::ggml
