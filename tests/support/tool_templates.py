"""Chat templates for the tiny models, one for each format of tool calls, and calls in each."""

import json
from typing import Any

_OPENING = r"""
{%- set opening = messages[0].content if messages[0].role == 'system' else '' %}
{%- if tools or opening %}{{ '<|im_start|>system\n' + opening }}
  {%- for tool in tools or [] %}{{ '\n' }}{{ tool | tojson }}{% endfor %}{{ '<|im_end|>\n' }}
{%- endif %}
{%- set ns = namespace(question=0) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set ns.question = loop.index0 %}{% endif %}
{%- endfor %}"""

_MESSAGES = r"""
{%- for m in messages %}
  {%- if m.role == 'system' %}
    {%- if not loop.first %}{{ raise_exception('a system message must come first') }}{% endif %}
  {%- elif m.role == 'tool' %}
    {{- '<|im_start|>tool\n' + m.content + '<|im_end|>\n' }}
  {%- elif m.role == 'user' %}
    {{- '<|im_start|>user\n' + m.content + '<|im_end|>\n' }}
  {%- else %}
    {{- '<|im_start|>assistant\n' }}REASONING{{ m.content }}
    {%- for call in m.tool_calls or [] %}{% set f = call.function %}
      {%- if m.content or not loop.first %}{{ '\n' }}{% endif %}CALL
    {%- endfor %}{{ '<|im_end|>\n' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}SWITCH{% endif %}"""

# As in Qwen's templates, reasoning is shown only after the last question.
_REASONING = r"""
{%- if m.reasoning_content and loop.index0 > ns.question %}
  {{- '<think>\n' + m.reasoning_content + '\n</think>\n\n' }}
{%- endif %}"""
_SWITCH = r"""
{%- if enable_thinking is defined and not enable_thinking %}{{ '<think>\n\n</think>\n\n' }}
{%- endif %}"""

_CALLS = {
    "hermes": r"""
{{- '<tool_call>\n{"name": "' + f.name + '", "arguments": ' }}{{ f.arguments | tojson }}
{{- '}\n</tool_call>' }}""",
    "xml": r"""
{{- '<tool_call>\n<function=' + f.name + '>\n' }}
{%- for key, value in f.arguments | items %}{{ '<parameter=' + key + '>\n' }}
  {{- value if value is string else value | tojson }}{{ '\n</parameter>\n' }}
{%- endfor %}{{ '</function>\n</tool_call>' }}""",
    "llama3": r"""
{{- '{"name": "' + f.name + '", "parameters": ' }}{{ f.arguments | tojson }}{{ '}' }}""",
}
FORMATS = list(_CALLS)


def template(form: str = "hermes") -> str:
    """The last format knows no reasoning."""
    reasons = form != "llama3"
    messages = _MESSAGES.replace("CALL", _CALLS[form])
    messages = messages.replace("REASONING", _REASONING if reasons else "")
    return _OPENING + messages.replace("SWITCH", _SWITCH if reasons else "")


def call(name: str, arguments: dict[str, Any], form: str = "hermes") -> str:
    """A call as a model writes it."""
    if form == "llama3":
        return json.dumps({"name": name, "parameters": arguments}, ensure_ascii=False)
    inside = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    if form == "xml":
        inside = f"<function={name}>\n"
        for key, value in arguments.items():
            text = value if isinstance(value, str) else json.dumps(value)
            inside += f"<parameter={key}>\n{text}\n</parameter>\n"
        inside += "</function>"
    return f"<tool_call>\n{inside}\n</tool_call>"


def think(text: str) -> str:
    return f"<think>\n{text}\n</think>\n\n"
