#pragma once

#include <reprise/plugin.h>

#include <filesystem>

namespace reprise {

/// Opens a shared library for the rest of the process, and returns its unchecked descriptor.
/// `file` is absolute. Throws Error with the reason, which does not repeat the file's name.
const reprise_plugin& open_plugin_library(const std::filesystem::path& file);

}  // namespace reprise
