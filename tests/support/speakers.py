"""How each family's models spell a reply, and a scripted model that spells it so.

Each has a small template, with the habits of the real one that matter to a reply.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import tiny_models, tiny_vocabulary, tool_templates
from support.scripted import Script

Json = dict[str, Any]

# A reply's own header may be empty, or come again within the reply. So the script starts after
# this, with which a test ends each question and result.
GO = "~"


@dataclass(frozen=True)
class Speaker:
    format: str
    template: str
    real_template: str  # Among llama.cpp's.
    tokens: str  # The control tokens.
    think: str  # In this and the next, {} stands for the words.
    text: str
    call: Callable[[str, Json], str]
    end: str
    end_of_calls: str
    between_calls: str | None = ""  # None if a reply ends with its first call.
    plain_tokens: str = ""  # Added tokens that are no control tokens.
    listed_ends: str = ""  # Those that the model's files name.
    reasons: bool = True


def _gemma_value(value: Any) -> str:
    if isinstance(value, str):
        return f'<|"|>{value}<|"|>'
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma_value(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_gemma_value, value)) + "]"
    return json.dumps(value)


def _tagged(pattern: str, arguments: Json) -> str:
    return "".join(
        pattern.format(key, value if isinstance(value, str) else json.dumps(value))
        for key, value in arguments.items()
    )


# Results stand within the model's turn, before the text of the message that called.
_GEMMA = r"""
{%- macro spell(it) %}
  {%- if it is string %}{{ '<|"|>' + it + '<|"|>' }}
  {%- elif it is mapping %}{{ '{' }}
    {%- for key, value in it | dictsort %}{{ ',' if not loop.first }}{{ key }}:{{ spell(value) }}
    {%- endfor %}{{ '}' }}
  {%- else %}{{ it | tojson }}{% endif %}
{%- endmacro %}
{{- '<|turn>system\n' }}{{ '<|think|>' if enable_thinking }}{{ tools | tojson if tools }}
{{- messages[0].content if messages[0].role == 'system' }}{{ '<turn|>\n' }}
{%- set ns = namespace(said='') %}
{%- for m in messages %}
  {%- if m.role == 'user' %}{{ '<|turn>user\n' + m.content + '<turn|>\n' }}
  {%- elif m.role == 'tool' %}{{ '<|tool_response>' + spell(m.content) + '<tool_response|>' }}
    {%- if ns.said and (loop.last or loop.nextitem.role != 'tool') %}{{ ns.said + '<turn|>\n' }}
    {%- endif %}
  {%- elif m.role == 'assistant' %}
    {{- '<|turn>model\n' if loop.first or loop.previtem.role != 'tool' }}
    {%- if m.tool_calls %}{% set ns.said = m.content %}
      {{- '<|channel>thought\n' + m.reasoning + '\n<channel|>' if m.reasoning }}
      {%- for call in m.tool_calls %}<|tool_call>call:{{ call.function.name }}
        {{- spell(call.function.arguments) }}<tool_call|>
      {%- endfor %}{{ '<|tool_response>' if loop.last }}
    {%- else %}{{ m.content + '<turn|>\n' }}{% endif %}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt and messages[-1].role == 'tool' %}
  {{- '<|channel>thought\n' if enable_thinking }}
{%- elif add_generation_prompt %}
  {{- '<|turn>model\n' }}{{ '<|channel>thought\n<channel|>' if not enable_thinking }}
{%- endif %}"""

# It shows one call, reads `thinking`, ends only the last answer in <|return|>, and is choosy.
_HARMONY = r"""
{{- '<|start|>system<|message|>Reasoning: ' + reasoning_effort | default('medium') }}
{%- for tool in tools or [] %}{{ ' ' + tool.function.name + ': ' + tool.function.description }}
{%- endfor %}{{ messages[0].content if messages[0].role == 'system' }}<|end|>
{%- for m in messages if m.role != 'system' %}
  {%- if m.role == 'assistant' %}
    {%- if '<|channel|>' in m.content or (m.tool_calls and m.content and m.thinking) %}
      {{- raise_exception('misplaced text') }}
    {%- elif m.tool_calls %}{% set f = m.tool_calls[0].function %}
      {%- if m.thinking or m.content %}<|start|>assistant<|channel|>analysis<|message|>
        {{- m.thinking or m.content }}<|end|>
      {%- endif %}<|start|>assistant to=functions.{{ f.name }}<|channel|>commentary json<|message|>
      {{- f.arguments | tojson }}<|call|>
    {%- else %}<|start|>assistant<|channel|>final<|message|>{{ m.content }}
      {{- '<|return|>' if loop.last and not add_generation_prompt else '<|end|>' }}
    {%- endif %}
  {%- else %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>{% endif %}
{%- endfor %}{{ '<|start|>assistant' if add_generation_prompt }}"""

# Nothing closes a turn.
_GLM = r"""
{{- '<|system|>' + tools | tojson if tools }}
{%- for m in messages %}
  {%- if m.role == 'assistant' %}<|assistant|>
    {{- '<think>' + m.reasoning_content if m.reasoning_content }}</think>{{ m.content }}
    {%- for call in m.tool_calls or [] %}<tool_call>{{ call.function.name }}
      {%- for key, value in call.function.arguments | items %}<arg_key>{{ key }}</arg_key>
        {{- '<arg_value>' }}{{ value if value is string else value | tojson }}</arg_value>
      {%- endfor %}</tool_call>
    {%- endfor %}
  {%- else %}{{ '<|observation|>' if m.role == 'tool' else '<|' + m.role + '|>' }}{{ m.content }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}<|assistant|>
  {{- '</think>' if enable_thinking is false else '<think>' }}
{%- endif %}"""

# It drops the text of a message that calls.
_GLIMMER = r"""
{{- '<|start|>system<|message|>Reasoning strength: ' + reasoning_strength | default('high') }}
{{- tools | tojson if tools }}<|eot|>
{%- for m in messages %}
  {%- if m.role != 'assistant' %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|eot|>
  {%- else %}
    {%- if m.reasoning_content %}<|start|>assistant to=self<|message|>
      {{- m.reasoning_content }}<|eom|>
    {%- endif %}
    {%- for call in m.tool_calls or [] %}{% set f = call.function %}
      {{- '<|start|>assistant to=' + f.name + '<|message|><atem:function_calls>\n' }}
      {{- '<atem:invoke name="' + f.name + '">\n' }}
      {%- for key, value in f.arguments | items %}<atem:parameter name="{{ key }}">
        {{- value if value is string else value | tojson }}{{ '</atem:parameter>\n' }}
      {%- endfor %}{{ '</atem:invoke>\n</atem:function_calls>' }}{{ '<|eom|>' if not loop.last }}
    {%- else %}<|start|>assistant to=user<|message|>{{ m.content }}
    {%- endfor %}<|eot|>
  {%- endif %}
{%- endfor %}{{ '<|start|>assistant' if add_generation_prompt }}"""

# Questions and answers must alternate, reasoning is a part of the content, and no header opens a
# reply.
_MINISTRAL = r"""
{{- '[AVAILABLE_TOOLS]' + tools | tojson if tools }}
{%- set ns = namespace(asked=false) %}
{%- for m in messages %}
  {%- if m.role == 'system' and loop.first %}[SYSTEM_PROMPT]{{ m.content }}[/SYSTEM_PROMPT]
  {%- elif m.role == 'tool' %}[TOOL_RESULTS]{{ m.content }}[/TOOL_RESULTS]
  {%- elif m.role == 'user' and not ns.asked %}{% set ns.asked = true %}[INST]{{ m.content }}[/INST]
  {%- elif m.role == 'assistant' and (m.tool_calls or (ns.asked and m.content)) %}
    {%- set ns.asked = ns.asked and m.tool_calls %}
    {%- for part in ([{'text': m.content}] if m.content is string else m.content) %}
      {{- '[THINK]' + part.thinking + '[/THINK]' if part.thinking else part.text }}
    {%- endfor %}
    {%- for call in m.tool_calls or [] %}[TOOL_CALLS]{{ call.function.name }}[ARGS]
      {{- call.function.arguments | tojson }}
    {%- endfor %}</s>
  {%- else %}{{ raise_exception('roles must alternate') }}{% endif %}
{%- endfor %}"""

# Qwen3.8's efforts, and Qwen4's think block.
_QWEN4 = r"""
{%- if reasoning_effort is defined and reasoning_effort not in ('low', 'medium', 'xhigh') %}
  {{- raise_exception('no such effort') }}
{%- endif %}{{ '<|im_start|>effort ' + reasoning_effort | default('xhigh') + '<|im_end|>' }}
""" + re.sub(r"(\\n)*(</?think>)(\\n)*", r"\2", tool_templates.template("xml"))


def _qwen(template: str, real_template: str, think: str) -> Speaker:
    return Speaker(
        "qwen-xml",
        template,
        real_template,
        tokens="",
        plain_tokens="<think> </think> <tool_call> </tool_call>",
        think=think,
        text="{}",
        call=lambda name, arguments: tool_templates.call(name, arguments, "xml"),
        end="<|im_end|>",
        end_of_calls="<|im_end|>",
        between_calls="\n",
        reasons=bool(think),
    )


SPEAKERS = {
    "qwen4": _qwen(_QWEN4, "", "<think>{}</think>"),
    "qwen3.5": _qwen("", "Qwen3.5-4B", "<think>\n{}\n</think>\n\n"),
    "qwen3-coder": _qwen("", "Qwen3-Coder", ""),
    "gemma4": Speaker(
        "gemma-calls",
        _GEMMA,
        "google-gemma-4-31B-it",
        tokens="<|turn> <turn|> <|think|> <|tool> <tool|> <|channel> <channel|> <|tool_call> "
        '<tool_call|> <|tool_response> <tool_response|> <|"|>',
        think="<|channel>thought\n{}\n<channel|>",
        text="{}",
        call=lambda name, it: f"<|tool_call>call:{name}{_gemma_value(it)}<tool_call|>",
        end="<turn|>",
        end_of_calls="<|tool_response>",
    ),
    "gpt-oss": Speaker(
        "harmony",
        _HARMONY,
        "openai-gpt-oss-120b",
        tokens="<|start|> <|channel|> <|constrain|> <|message|> <|end|> <|call|> <|return|>",
        think="<|channel|>analysis<|message|>{}<|end|><|start|>assistant",
        text="<|channel|>final<|message|>{}",
        call=lambda name, it: (
            f"<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>"
            + json.dumps(it)
        ),
        end="<|return|>",
        end_of_calls="<|call|>",
        between_calls=None,
        listed_ends="<|end|>",
    ),
    "glm": Speaker(
        "glm-xml",
        _GLM,
        "GLM-4.7-Flash",
        tokens="[gMASK] <sop> <|system|> <|user|> <|assistant|> <|observation|>",
        plain_tokens="<think> </think> <tool_call> </tool_call> <arg_key> </arg_key> <arg_value> "
        "</arg_value> <tool_response> </tool_response>",
        think="<think>{}</think>",
        text="{}",
        call=lambda name, it: (
            f"<tool_call>{name}"
            + _tagged("<arg_key>{}</arg_key><arg_value>{}</arg_value>", it)
            + "</tool_call>"
        ),
        end="<|user|>",
        end_of_calls="<|observation|>",
    ),
    "glimmer": Speaker(
        "atem",
        _GLIMMER,
        "muse-glimmer",
        tokens="<|start|> <|message|> <|eom|> <|eot|>",
        think=" to=self<|message|>{}<|eom|><|start|>assistant",
        text=" to=user<|message|>{}",
        call=lambda name, it: (
            f' to={name}<|message|><atem:function_calls>\n<atem:invoke name="{name}">\n'
            + _tagged('<atem:parameter name="{}">{}</atem:parameter>\n', it)
            + "</atem:invoke>\n</atem:function_calls>"
        ),
        end="<|eot|>",
        end_of_calls="<|eot|>",
        between_calls="<|eom|><|start|>assistant",
        listed_ends="<|eom|>",
    ),
    "ministral3": Speaker(
        "mistral-calls",
        _MINISTRAL,
        "mistralai-Ministral-3-14B-Reasoning-2512",
        tokens="</s> [INST] [/INST] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [AVAILABLE_TOOLS] "
        "[/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS] [ARGS] [THINK] [/THINK]",
        think="[THINK]{}[/THINK]",
        text="{}",
        call=lambda name, it: f"[TOOL_CALLS]{name}[ARGS]{json.dumps(it)}",
        end="</s>",
        end_of_calls="</s>",
    ),
}


def add_tokens(folder: Path, tokens: list[str], plain: list[str] | None = None) -> dict[str, int]:
    """Turns the last words of a tiny model into these tokens. Returns their ids."""
    first = len(tiny_models.TOKENS) - 3 - len(tokens)
    ids = {token: number for number, token in enumerate(tokens, first)}
    file = folder / "tokenizer.json"
    document = json.loads(file.read_text())
    words = document["model"]
    words["vocab"] = {word: number for word, number in words["vocab"].items() if number < first}
    words["merges"] = [m for m in words["merges"] if {*m, "".join(m)} <= words["vocab"].keys()]
    document["added_tokens"][:0] = [
        tiny_vocabulary.added_token(number, token, token not in (plain or []))
        for token, number in ids.items()
    ]
    file.write_text(json.dumps(document))
    return ids


class SpeakingModel:
    """A scripted model that has a speaker's tokens."""

    def __init__(self, folder: Path, speaker: Speaker, template: str) -> None:
        self.speaker, self.script = speaker, Script(folder / "script")
        self.script.header = GO
        self.folder = self.script.write_model(chat_template=template)
        plain = speaker.plain_tokens.split()
        self.ids = add_tokens(self.folder, speaker.tokens.split() + plain, plain)
        self.ids["<|im_end|>"] = tiny_models.TOKEN_IDS["<|im_end|>"]
        ends = [*tiny_models.END_TOKENS, *(self.ids[it] for it in speaker.listed_ends.split())]
        self._update("generation_config.json", eos_token_id=ends)
        self._update("tokenizer_config.json", bos_token="<|endoftext|>")
        if "</s>" in self.ids:
            self._update("tokenizer_config.json", eos_token="</s>")

    def _update(self, name: str, **members: Any) -> None:
        file = self.folder / name
        file.write_text(json.dumps(json.loads(file.read_text()) | members))

    def tokens(self, markup: str) -> list[int]:
        """Each marker as its token, and the rest in bytes."""
        pieces = re.split("(" + "|".join(map(re.escape, self.ids)) + ")", markup)
        return [n for it in pieces for n in ([self.ids[it]] if it in self.ids else it.encode())]

    def reply(self, thought: str = "", text: str = "", calls: Any = ()) -> list[int]:
        """Words follow the end token, and show if that has not ended the reply."""
        it = self.speaker
        messages = [it.text.format(text)] if text else []
        messages += [it.call(*call) for call in calls]
        between = it.between_calls
        if between is None:
            between = it.think.split("{}")[1]
        end = it.end_of_calls if calls else it.end
        markup = it.think.format(thought) if thought else ""
        return self.tokens(markup + between.join(messages) + end + "overrun")
