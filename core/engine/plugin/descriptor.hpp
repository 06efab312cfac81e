// What the host checks before it trusts a plugin's tables.
#pragma once

#include <reprise/plugin.h>

#include <string>
#include <vector>

namespace reprise {

/// Throws Error if the descriptor, an option or the table of a known interface is from a newer ABI,
/// too short or incomplete.
void check_descriptor(const reprise_plugin& plugin);

/// The ids of the interfaces that both this host and a checked plugin know.
std::vector<std::string> known_interfaces(const reprise_plugin& plugin);

/// The strings of a list that ends with null, or is null.
std::vector<std::string> list_strings(const char* const* list);

}  // namespace reprise
