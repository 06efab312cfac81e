#include "core/engine/plugin/library.hpp"

#include <boost/dll/shared_library.hpp>
#include <list>

#include "core/lib/base/error.hpp"
#include "core/lib/base/platform.hpp"

namespace reprise {
namespace dll = boost::dll;

const reprise_plugin& open_plugin_library(const std::filesystem::path& file) {
  // Never destroyed: a plugin's threads and exit handlers may outlive main().
  static auto& libraries = *new std::list<dll::shared_library>;

  if (is_truncated_library(File(file))) throw Error("the file ends early; copy or build it again");
  try {
    libraries.emplace_back(file.string(), dll::load_mode::rtld_now | dll::load_mode::rtld_local);
  } catch (const dll::fs::system_error& error) {
    // Boost puts the loader's words in the middle of its own.
    std::string_view reason = error.what();
    const std::string before = "(dlerror system message: ";
    if (const std::size_t at = reason.find(before); at != reason.npos) {
      reason = reason.substr(at + before.size(), reason.rfind("): ") - at - before.size());
    }
    throw Error("it cannot be loaded (" + std::string(reason) + "); rebuild or remove it");
  }
  const dll::shared_library& library = libraries.back();
  if (!library.has(REPRISE_ENTRY_SYMBOL)) {
    throw Error("it is no plugin, as it lacks " REPRISE_ENTRY_SYMBOL "; move it elsewhere");
  }
  const reprise_plugin* descriptor = library.get<const reprise_plugin*()>(REPRISE_ENTRY_SYMBOL)();
  if (descriptor == nullptr) throw Error("it failed to set itself up; tell its author");
  return *descriptor;
}

}  // namespace reprise
