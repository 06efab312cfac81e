"""Real chat templates against transformers' own rendering."""

import copy
import json
import os
import re
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

from support.conversations import CONVERSATIONS, HOSTILE
from support.rendering import render_all, trusted_text

FOLDER = Path(os.environ["REPRISE_TEST_LLAMA_SOURCE"]) / "models/templates"
NAMES = sorted(path.stem for path in FOLDER.glob("*.jinja"))
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
EXACT = [name for name in NAMES if name.startswith(("Qwen3", "Qwen-Qwen", "meta-llama"))]
WANTS_STRING_ARGUMENTS = {"meetkai-functionary-medium-v3.2"}
EXTRA_VARIABLES = {"fireworks-ai-llama-3-firefunction-v2": {"functions": "[]", "datetime": "today"}}


def parsed(messages):
    messages = copy.deepcopy(messages)
    for message in messages:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return messages


def variables_for(name, conversation):
    """All that the template sees."""
    messages = conversation["messages"]
    return {
        "messages": messages if name in WANTS_STRING_ARGUMENTS else parsed(messages),
        "tools": conversation.get("tools"),
        "documents": None,
        "add_generation_prompt": conversation.get("add_generation_prompt", True),
        **TOKENS,
        **conversation.get("variables", {}),
        **EXTRA_VARIABLES.get(name, {}),
    }


def with_transformers(source, messages, **variables):
    try:
        return render_jinja_template([messages], chat_template=source, **variables)[0][0]
    except Exception:
        return None


def least_renderings(name):
    """Failing alike is no evidence, so each template must render this many conversations."""
    if name.endswith("-tts") or "translategemma" in name:
        return 0  # These need another engine's functions, or content in parts.
    if name.startswith("Qwen"):
        return len(CONVERSATIONS)
    if name.startswith("meta-llama"):
        return len(CONVERSATIONS) - 1  # They refuse parallel calls.
    return 1 if "command-r-plus" in name else 5


def test_the_templates_are_there():
    assert len(NAMES) > 70
    assert {"Qwen-Qwen3-0.6B", "Qwen3.5-4B", "meta-llama-Llama-3.2-3B-Instruct"} <= set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_the_interpreter_renders_as_transformers_does(name):
    source = (FOLDER / f"{name}.jinja").read_bytes().decode()
    inputs = [variables_for(name, conversation) for conversation in CONVERSATIONS.values()]
    answers = render_all([{"template": source, "variables": each} for each in inputs])
    for label, variables, answer in zip(CONVERSATIONS, inputs, answers, strict=True):
        assert answer.get("text") == with_transformers(source, **variables), (label, answer)
    assert sum("text" in answer for answer in answers) >= least_renderings(name)


def is_fallback(answer):
    return any("Hermes" in warning for warning in answer.get("warnings", []))


def respellings(variables):
    """The same conversation, with what a template would drop or refuse put as it wants that."""

    def inline(m, thought):
        return {"content": f"<think>\n{thought}\n</think>\n\n{m['content']}"} if thought else {}

    def as_part(m, thought):
        parts = [{"type": "thinking", "thinking": thought}, {"type": "text", "text": m["content"]}]
        return {"content": parts} if thought else {}

    def joined(m, thought):
        if thought and m["content"] and "tool_calls" in m:
            return {"thinking": f"{thought}\n\n{m['content']}", "content": ""}
        return {"thinking": thought} if thought else {}

    def moved(key):
        def way(m, thought):
            if "tool_calls" not in m or not m["content"]:
                return under(key)(m, thought)
            return {key: "\n\n".join(filter(None, [thought, m["content"]])), "content": ""}

        return way

    def under(key, even_empty=False):
        return lambda m, thought: {key: thought} if thought or even_empty else {}

    always = under("reasoning_content", True)
    moves = map(moved, ("reasoning_content", "reasoning", "thinking"))
    for way in (inline, as_part, joined, under("reasoning"), under("thinking"), always, *moves):
        messages = copy.deepcopy(variables["messages"])
        for message in messages:
            if message["role"] == "assistant":
                message |= way(message, message.pop("reasoning_content", ""))
        yield variables | {"messages": messages}
    yield variables | {"tools": variables["tools"] or []}


@pytest.mark.parametrize("name", [name for name in NAMES if name not in EXTRA_VARIABLES])
def test_a_conversation_renders_as_in_transformers_unless_that_loses_something(name):
    source = (FOLDER / f"{name}.jinja").read_bytes().decode()
    cases = [{**c, "template": source, "special_tokens": TOKENS} for c in CONVERSATIONS.values()]
    answers = dict(zip(CONVERSATIONS, render_all(cases), strict=True))
    expected = {
        label: with_transformers(source, **variables_for(name, conversation))
        for label, conversation in CONVERSATIONS.items()
    }
    for label, answer in answers.items():
        if is_fallback(answer):
            assert "tools" in CONVERSATIONS[label]
        elif answer.get("text") != expected[label] and name not in EXACT:
            others = respellings(variables_for(name, CONVERSATIONS[label]))
            texts = [with_transformers(source, **each) for each in others]
            # Mistral's templates get a hash for an id that is not nine letters and digits.
            assert re.sub(r"\b[0-9a-f]{9}\b", HOSTILE["id"], answer["text"]) in texts + [
                expected[label]
            ], (label, answer)
        else:
            assert answer.get("text") == expected[label], (label, answer)
        assert "error" in answer or "¤" not in trusted_text(answer), label

    if any(is_fallback(answer) for answer in answers.values()):
        parts = ["Edits files", "São Paulo", "21.5"]  # A tool, a call and a result.
        assert not all(part in (expected["answered call"] or "") for part in parts)
        shown = all(part in answers["answered call"]["text"] for part in parts)
        assert shown or name == "Qwen3-ASR"  # It shows no history at all.


@pytest.mark.parametrize("size", ["135M", "360M"])
def test_smollm2(size):
    folder = snapshot_download(
        f"HuggingFaceTB/SmolLM2-{size}-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    tokenizer = AutoTokenizer.from_pretrained(folder)
    common = {"template": tokenizer.chat_template, "special_tokens": tokenizer.special_tokens_map}
    answers = render_all([{**each, **common} for each in CONVERSATIONS.values()])
    for conversation, answer in zip(CONVERSATIONS.values(), answers, strict=True):
        expected = tokenizer.apply_chat_template(
            parsed(conversation["messages"]),
            tokenize=False,
            add_generation_prompt=conversation.get("add_generation_prompt", True),
        )
        assert is_fallback(answer) == ("tools" in conversation)
        if is_fallback(answer):
            system_prompt = expected[: expected.index("<|im_end|>")]
            assert answer["text"].startswith(system_prompt + "\n\n# Tools")
        else:
            assert answer["text"] == expected
