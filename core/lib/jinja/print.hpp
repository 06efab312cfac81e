// Values as text. What a list or dict from the request prints as is literal, punctuation included.
#pragma once

#include <optional>

#include "core/lib/jinja/value.hpp"

namespace reprise::jinja {

/// Python's str().
Text to_text(const Value& value);

/// Python's repr().
Text to_repr(const Value& value);

/// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
};

Text to_json(const Value& value, const JsonStyle& style = {});

}  // namespace reprise::jinja
