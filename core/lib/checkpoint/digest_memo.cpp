#include "core/lib/checkpoint/digest_memo.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "core/lib/base/error.hpp"
#include "core/lib/base/file.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"

namespace reprise {
namespace {
namespace fs = std::filesystem;

constexpr std::size_t kMostEntries = 64;

/// The file is a run of these, the newest first.
struct Entry {
  Key subject;
  Key digest;
  Key check;
};

Entry make_entry(const Key& subject, const Key& digest) {
  return {subject, digest, KeyBuilder("digest memo").key(subject).key(digest).finish()};
}

std::vector<Entry> sound_entries(const fs::path& memo) try {
  const File file(memo);
  std::vector<Entry> entries(std::min<std::uint64_t>(file.size() / sizeof(Entry), kMostEntries));
  file.read(0, entries.size() * sizeof(Entry), entries.data());
  std::erase_if(entries, [](const Entry& entry) {
    return entry.check != make_entry(entry.subject, entry.digest).check;
  });
  return entries;
} catch (const Error&) {
  return {};
}

/// Returns errno, or 0.
int replace_file(const fs::path& path, std::span<const std::byte> bytes) {
  std::error_code shows_later;
  fs::create_directories(path.parent_path().parent_path(), shows_later);
  mkdir(path.parent_path().c_str(), S_IRWXU);
  std::string temporary = path.string() + ".XXXXXX";
  const int descriptor = mkstemp(temporary.data());
  if (descriptor < 0) return errno;
  errno = ENOSPC;  // which is what a short write means
  const bool done = write(descriptor, bytes.data(), bytes.size()) == std::ssize(bytes) &&
                    std::rename(temporary.c_str(), path.c_str()) == 0;
  const int failure = done ? 0 : errno;
  close(descriptor);
  if (!done) unlink(temporary.c_str());
  return failure;
}

}  // namespace

fs::path default_digest_memo() {
  const fs::path caches = environment_variable("XDG_CACHE_HOME");
  if (caches.is_absolute()) return caches / "reprise/digests";
  const fs::path home = environment_variable("HOME");
  return home.empty() ? home : home / ".cache/reprise/digests";
}

std::optional<Key> recall_digest(const fs::path& memo, const Key& subject) {
  for (const Entry& entry : sound_entries(memo)) {
    if (entry.subject == subject) return entry.digest;
  }
  return {};
}

void remember_digest(const fs::path& memo, const Key& subject, const Key& digest) {
  if (memo.empty()) return;
  std::vector<Entry> entries = {make_entry(subject, digest)};
  for (const Entry& entry : sound_entries(memo)) {
    if (entry.subject != subject && entries.size() < kMostEntries) entries.push_back(entry);
  }
  if (const int failure = replace_file(memo, std::as_bytes(std::span(entries)))) {
    log::info(fmt::format("cannot write {}: {}; the next start will digest the weights again",
                          memo.string(), std::generic_category().message(failure)));
  }
}

}  // namespace reprise
