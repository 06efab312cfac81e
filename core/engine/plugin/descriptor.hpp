// What the host checks before it trusts a plugin's tables. A new interface adds a line to the list
// in descriptor.cpp, with the least size of its table and the functions that it must have.
#pragma once

#include <reprise/plugin.h>

#include <string>
#include <vector>

namespace reprise {

/// Throws Error if the descriptor, an option or the table of a known interface is from a newer ABI,
/// too short or incomplete. A struct that is longer than this release knows is accepted.
void check_descriptor(const reprise_plugin& plugin);

/// Returns the ids of the interfaces that this host knows and that a checked plugin offers.
std::vector<std::string> known_interfaces(const reprise_plugin& plugin);

/// Returns the strings of a list that ends with a null pointer. A null list has none.
std::vector<std::string> list_strings(const char* const* list);

}  // namespace reprise
