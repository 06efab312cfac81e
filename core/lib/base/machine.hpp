// What kind of machine this is, in words for people. None of them tells it from another of its
// kind.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace reprise {

/// Such as "Debian GNU/Linux 13 (trixie), Linux 6.12.0 x86_64".
std::string operating_system();

/// Such as "Apple M2", or "unknown".
std::string processor_name();

/// On Linux, each display controller's PCI ids and its kernel driver, with the version if that has
/// one of its own: "nvidia 550.54.14, for PCI device 10de:2684". On macOS the system is the driver.
std::vector<std::string> display_drivers(const std::filesystem::path& pci = "/sys/bus/pci/devices");

}  // namespace reprise
