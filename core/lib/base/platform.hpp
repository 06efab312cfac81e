// What the operating system knows. All calls that differ between Linux and macOS are behind this.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/lib/base/file.hpp"

namespace reprise {

/// The folder above the running program's: it holds bin/, lib/ and share/. Links are followed.
std::filesystem::path install_folder();

/// The machine's RAM in bytes, or this process's cgroup limit if that is lower.
std::uint64_t usable_memory();

/// How many processors this process may run on.
unsigned usable_processors();

/// Whether this is an Arm processor with instructions for dot products of bytes.
bool has_arm_dot_products();

/// What this process has resident now, in bytes.
std::uint64_t resident_memory();

/// The most that this process has had resident, in bytes.
std::uint64_t peak_resident_memory();

/// Has the allocator give large blocks back to the system when they are freed. By default each of
/// its arenas keeps the most that it ever held, which no ledger would show. Call it before any
/// thread starts.
void return_freed_memory();

/// Has the allocator give back the small blocks that are free, too. It takes milliseconds.
void trim_heap();

/// The lowest memory limit on the cgroups (v1 or v2) that `membership` lists, in the form of
/// /proc/self/cgroup, and on their ancestors. `mount` is where the hierarchies are.
std::optional<std::uint64_t> cgroup_memory_limit(std::string_view membership,
                                                 const std::filesystem::path& mount);

/// Whether `file` is a shared library that ends early, so that opening it would raise a signal.
bool is_truncated_library(const File& file);

/// What tells one state of a file from another. Times are since 1970.
struct FileStamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::chrono::nanoseconds modified{};
  std::chrono::nanoseconds changed{};  ///< Unlike `modified`, no program can set it back.
};

/// As the file is now. Throws Error.
FileStamp stamp_of(const File& file);

using Variables = std::map<std::string, std::string, std::less<>>;
Variables environment_variables();

/// Empty if it is not set.
std::string environment_variable(const char* name);

/// Replaces a leading "~" component by $HOME. Throws Error if that is needed and not set.
std::filesystem::path expand_home(std::string_view path);

}  // namespace reprise
