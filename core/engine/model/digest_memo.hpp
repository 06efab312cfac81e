// Digests of large files, remembered between starts in a small private file. Nothing here throws
// because that file is absent, damaged or unwritable: it only saves time.
#pragma once

#include <filesystem>
#include <optional>

#include "core/lib/base/key.hpp"

namespace reprise {

/// In the user's cache folder; empty if there is none.
std::filesystem::path default_digest_memo();

/// `subject` stands for the files' identities and the parts of them that were digested.
std::optional<Key> recall_digest(const std::filesystem::path& memo, const Key& subject);

/// The oldest entries make room. Of two processes that write at once, one may lose its entry.
void remember_digest(const std::filesystem::path& memo, const Key& subject, const Key& digest);

}  // namespace reprise
