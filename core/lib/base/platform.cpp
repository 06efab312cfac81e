#include "core/lib/base/platform.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#include <mach-o/dyld.h>
#include <mach/mach.h>
#else
#include <elf.h>
#include <malloc.h>
#include <sched.h>
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace fs = std::filesystem;

#ifdef __APPLE__

static fs::path executable() {
  std::uint32_t size = 0;
  _NSGetExecutablePath(nullptr, &size);
  std::string path(size, '\0');
  _NSGetExecutablePath(path.data(), &size);
  return fs::canonical(path.c_str());
}

static char** environment() { return *_NSGetEnviron(); }

static timespec modified_time(const struct stat& status) { return status.st_mtimespec; }
static timespec changed_time(const struct stat& status) { return status.st_ctimespec; }

std::uint64_t resident_memory() {
  mach_task_basic_info info{};
  mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
  task_info(mach_task_self(), MACH_TASK_BASIC_INFO, reinterpret_cast<task_info_t>(&info), &count);
  return info.resident_size;
}

std::uint64_t peak_resident_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

unsigned usable_processors() { return sysconf(_SC_NPROCESSORS_ONLN); }

bool has_arm_dot_products() {
#ifdef __aarch64__
  return true;
#else
  return false;
#endif
}

// Its allocator has no such setting.
void return_freed_memory() {}

// dyld checks the length itself.
bool is_truncated_library(const File& /*file*/) { return false; }

#else

static fs::path executable() { return fs::read_symlink("/proc/self/exe"); }

static char** environment() { return environ; }

static timespec modified_time(const struct stat& status) { return status.st_mtim; }
static timespec changed_time(const struct stat& status) { return status.st_ctim; }

unsigned usable_processors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                             : sysconf(_SC_NPROCESSORS_ONLN);
}

bool has_arm_dot_products() {
#ifdef __aarch64__
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

static std::uint64_t status_bytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::uint64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == field) status >> kibibytes;
  }
  return kibibytes << 10;
}

std::uint64_t resident_memory() { return status_bytes("VmRSS:"); }

// getrusage would count the program that started this one.
std::uint64_t peak_resident_memory() { return status_bytes("VmHWM:"); }

void return_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 2 << 20);
  mallopt(M_ARENA_MAX, 4);
#endif
}

bool is_truncated_library(const File& file) {
  Elf64_Ehdr header{};
  if (file.size() < sizeof header) return false;
  file.read(0, sizeof header, &header);
  // Linkers put the table of sections last.
  return std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
         header.e_ident[EI_CLASS] == ELFCLASS64 &&
         header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize > file.size();
}

#endif

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

fs::path install_folder() { return executable().parent_path().parent_path(); }

std::optional<std::uint64_t> cgroup_memory_limit(std::string_view membership,
                                                 const fs::path& mount) {
  std::optional<std::uint64_t> lowest;
  std::istringstream lines{std::string(membership)};
  for (std::string id, controllers, group; std::getline(lines, id, ':') &&
                                           std::getline(lines, controllers, ':') &&
                                           std::getline(lines, group);) {
    const bool unified = controllers.empty();
    if (!unified && controllers != "memory") continue;
    // A container may see only the top of its hierarchy, so folders that are absent are no fault.
    for (fs::path folder = fs::path(group).relative_path();; folder = folder.parent_path()) {
      std::ifstream file(unified ? mount / folder / "memory.max"
                                 : mount / "memory" / folder / "memory.limit_in_bytes");
      if (std::uint64_t limit = 0; file >> limit) lowest = std::min(limit, lowest.value_or(limit));
      if (folder.empty()) break;
    }
  }
  return lowest;
}

std::uint64_t usable_memory() {
  const std::uint64_t physical = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) *
                                 static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  std::ostringstream membership;
  membership << std::ifstream("/proc/self/cgroup").rdbuf();
  return std::min(physical,
                  cgroup_memory_limit(membership.str(), "/sys/fs/cgroup").value_or(physical));
}

FileStamp stamp_of(const File& file) {
  struct stat status {};
  if (fstat(file.descriptor(), &status) != 0) {
    throw Error("cannot examine " + file.path().string() + "; check that its disk is still there");
  }
  const auto nanoseconds = [](timespec time) {
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  return {static_cast<std::uint64_t>(status.st_dev), status.st_ino,
          static_cast<std::uint64_t>(status.st_size), nanoseconds(modified_time(status)),
          nanoseconds(changed_time(status))};
}

Variables environment_variables() {
  Variables variables;
  for (char** entry = environment(); *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != text.npos) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path expand_home(std::string_view path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  const std::string home = environment_variable("HOME");
  if (home.empty()) throw Error("cannot expand " + quote(path) + ": HOME is not set; set it");
  return home + std::string(path.substr(1));
}

}  // namespace reprise
