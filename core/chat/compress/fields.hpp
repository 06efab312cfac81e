// The texts of a message that may be cut, numbered as the ABI and the stored cuts number them: the
// content, the reasoning, and then each call's string values, sorted, so that their numbers do not
// depend on how a client spells the arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/chat/conversation.hpp"

namespace reprise::compress {

inline constexpr std::size_t kContentField = 0;
inline constexpr std::size_t kReasoningField = 1;

struct Field {
  std::int32_t kind = 0;  ///< A REPRISE_FIELD_ constant.
  std::string text;
  /// Of an argument: its call, and the bytes of its JSON string in that call's arguments.
  std::size_t call = 0;
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// Arguments that are not JSON have no fields, so they stay as they are.
std::vector<Field> fields_of(const Message& message);

/// Gives some of the message's `fields` new texts, by number. All else keeps its bytes.
void replace_fields(Message& message, const std::vector<Field>& fields,
                    const std::map<std::size_t, std::string>& texts);

}  // namespace reprise::compress
