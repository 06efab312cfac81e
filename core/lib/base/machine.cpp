#include "core/lib/base/machine.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <array>
#include <fstream>

#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

/// The rest of a file's first line that has this start, or `otherwise`.
std::string line_after(const std::filesystem::path& path, std::string_view start,
                       const char* otherwise = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(start)) return std::string(trim(line.substr(start.size()), " \t:=\""));
  }
  return otherwise;
}

#ifdef __APPLE__

std::string system_text(const char* name) {
  std::array<char, 256> text{};
  std::size_t size = text.size() - 1;
  return sysctlbyname(name, text.data(), &size, nullptr, 0) == 0 ? text.data() : "unknown";
}

std::string distribution() { return "macOS " + system_text("kern.osproductversion"); }
std::string processor_brand() { return system_text("machdep.cpu.brand_string"); }

#else

std::string distribution() { return line_after("/etc/os-release", "PRETTY_NAME", "unknown"); }
std::string processor_brand() { return line_after("/proc/cpuinfo", "model name", "unknown"); }

#endif

}  // namespace

std::string operating_system() {
  utsname kernel{};
  uname(&kernel);
  return fmt::format("{}, {} {} {}", distribution(), +kernel.sysname, +kernel.release,
                     +kernel.machine);
}

std::string processor_name() { return processor_brand(); }

std::vector<std::string> display_drivers(const std::filesystem::path& pci) {
  std::vector<std::string> found;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(pci, none)) {
    const std::filesystem::path& device = entry.path();
    if (!line_after(device / "class", "").starts_with("0x03")) continue;
    const std::string driver = std::filesystem::read_symlink(device / "driver", none).filename();
    const std::string version = line_after(device / "driver/module/version", "");
    found.push_back(fmt::format("{}{}{}, for PCI device {}:{}", driver.empty() ? "none" : driver,
                                version.empty() ? "" : " ", version,
                                line_after(device / "vendor", "0x"),
                                line_after(device / "device", "0x")));
  }
  return found;
}

}  // namespace reprise
