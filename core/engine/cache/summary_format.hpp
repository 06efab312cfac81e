// Records as the store holds them: one after another, without their texts. The format's version is
// in the blob's key, so a later one never meets this reader.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/engine/cache/conversation_summary.hpp"

namespace reprise::cache {

void append_record(std::vector<std::byte>& bytes, const ConversationSummary& record);

/// Throws Error if the bytes are anything else, having allocated no more than a few times their
/// size.
std::vector<ConversationSummary> parse_records(std::span<const std::byte> bytes);

}  // namespace reprise::cache
