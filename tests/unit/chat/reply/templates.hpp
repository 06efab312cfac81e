// Small templates with the three call formats, and the habits of the real ones.
#pragma once

namespace reprise::test {

/// Hermes JSON. It shows thoughts only after the last question, and has a switch for them.
inline constexpr const char* kHermesTemplate = R"(
{%- set ns = namespace(question=0) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set ns.question = loop.index0 %}{% endif %}
{%- endfor %}
{%- if tools %}{{ '<|in|>tools\n' + tools | tojson + '<|out|>\n' }}{% endif %}
{%- for m in messages %}{{ '<|in|>' + m.role + '\n' }}
  {%- if m.reasoning_content and loop.index0 > ns.question %}
    {{- '<think>\n' + m.reasoning_content + '\n</think>\n\n' }}
  {%- endif %}
  {{- m.content }}
  {%- for c in m.tool_calls %}{{ '\n' if m.content or not loop.first else '' }}
    {{- '<tool_call>\n{"name": "' + c.function.name + '", "arguments": ' }}
    {{- c.function.arguments | tojson + '}\n</tool_call>' }}
  {%- endfor %}{{ '<|out|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|in|>assistant\n' }}
{%- if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}{% endif %})";

/// XML. It opens the think block, has no switch, and forbids a later system message.
inline constexpr const char* kXmlTemplate = R"(
{%- if tools %}{{ '<|in|>tools\n' + tools | tojson + '<|out|>\n' }}{% endif %}
{%- for m in messages %}
  {%- if m.role == 'system' and not loop.first %}{{ raise_exception('system first') }}{% endif %}
  {{- '<|in|>' + m.role + '\n' + m.content | trim }}
  {%- for c in m.tool_calls %}{{ '\n' if not loop.first else '\n\n' if m.content else '' }}
    {{- '<tool_call>\n<function=' + c.function.name + '>\n' }}
    {%- for k, v in c.function.arguments | items %}
      {{- '<parameter=' + k + '>\n' ~ (v if v is string else v | tojson) ~ '\n</parameter>\n' }}
    {%- endfor %}{{ '</function>\n</tool_call>' }}
  {%- endfor %}{{ '<|out|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|in|>assistant\n<think>\n' }}{% endif %})";

/// Bare JSON, and one call at a time.
inline constexpr const char* kBareTemplate = R"(
{%- if tools %}{{ '<|in|>tools\n' + tools | tojson + '<|out|>' }}{% endif %}
{%- for m in messages %}{{ '<|in|>' + m.role + '\n' }}
  {%- if not m.tool_calls %}{{ m.content }}
  {%- elif m.tool_calls | length > 1 %}{{ raise_exception('one call') }}
  {%- else %}{% set f = m.tool_calls[0].function %}
    {{- '{"name": "' + f.name + '", "parameters": ' + f.arguments | tojson + '}' }}
  {%- endif %}{{ '<|out|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|in|>assistant\n' }}{% endif %})";

inline constexpr const char* kEditTool = R"({"type": "function", "function": {"name": "edit",
  "description": "Edits.", "parameters": {"type": "object",
  "$defs": {"count": {"type": "integer"}}, "properties": {
    "path": {"type": "string", "description": "Which."},
    "line": {"$ref": "#/$defs/count"},
    "all": {"type": "boolean", "default": false},
    "tags": {"anyOf": [{"type": "array"}, {"type": "null"}]},
    "text": {"type": "string"}}}}})";

inline constexpr const char* kRunTool = R"({"type": "function", "function": {"name": "run",
  "description": "Runs.", "parameters": {"type": "object", "properties": {
    "command": {"type": "string", "description": "What."}}}}})";

}  // namespace reprise::test
