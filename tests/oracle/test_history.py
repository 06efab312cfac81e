"""Random conversations over real chat templates.

tests/unit/chat/transcript/rehearsal.hpp has the rules.
"""

import functools
import json
import os
import re
import subprocess

import pytest

from support import llama_cpp
from support.command import build_folder

MODELS = llama_cpp.source() / "models"
NAMES = sorted(path.stem for path in (MODELS / "templates").glob("*.jinja"))
CONTROLS = r"<[|｜][^<>\s'\"]+>|<[a-z_]+\|>|\[/?[A-Z_]+\]|<(?:start|end)_of_turn>|</?s>"


@functools.cache
def rehearse(name, vocabulary=None):
    template = MODELS / f"templates/{name}.jinja"
    if vocabulary:
        unused = "<|end_of_text|>" if "llama" in vocabulary else "<|endoftext|>"
        tokens = [MODELS / f"ggml-vocab-{vocabulary}.gguf", unused]
    else:
        spelled = re.findall(CONTROLS, template.read_text(encoding="utf-8"))
        tokens = ["-", "<|unused|>", *sorted({"<s>", "</s>", *spelled})]
    program = build_folder() / "tests/bin/check_transcript"
    return json.loads(subprocess.check_output([program, template, *tokens]))


def run_cases(file, name, **variables):
    command = [build_folder() / "tests/bin/transcript_test", "-#", f"[#{file}]"]
    variables["REPRISE_TEST_TEMPLATE"] = f"{MODELS}/templates/{name}.jinja"
    run = subprocess.run(command, env=os.environ | variables, capture_output=True, check=False)
    assert b"All tests passed" in run.stdout, run.stdout.decode(errors="replace")


def broken(found):
    examples = found["examples"]
    return {key[8:]: text for key, text in examples.items() if key.startswith("broken: ")}


@pytest.mark.parametrize(
    "name", [n for n in NAMES if n.startswith(("Qwen", "meta-llama")) and n != "Qwen3-ASR"]
)
def test_qwen_and_llama_keep_every_property(name):
    is_llama = name.startswith("meta-llama")
    found = rehearse(name, "llama-bpe" if is_llama else "qwen35" if "3.5" in name else "qwen2")
    counts = found["counts"]
    assert broken(found) == {}
    assert counts["appends"] == counts["boundaries rise"] // 2 > 150, "it warned or refused"
    header = "<|start_header_id|>" if is_llama else "<|im_start|>"
    assert [key for key in counts if key.startswith("starts with")] == [f"starts with {header}"]


@pytest.mark.parametrize(
    ("name", "vocabulary", "syntax"),
    [
        ("Qwen-Qwen3-0.6B", "qwen2", ["hermes", True, "undecided", "enable_thinking", False]),
        ("Qwen3.5-4B", "qwen35", ["qwen-xml", True, "inside", "enable_thinking", False]),
        ("Qwen3-Coder", "qwen2", ["qwen-xml", True, "", "", True]),
        ("Qwen-Qwen2.5-7B-Instruct", "qwen2", ["hermes", True, "", "", True]),
        ("meta-llama-Llama-3.1-8B-Instruct", "llama-bpe", ["llama-json", False, "", "", True]),
        ("meta-llama-Llama-3.2-3B-Instruct", "llama-bpe", ["llama-json", False, "", "", True]),
    ],
)
def test_the_syntax_is_found_and_agents_stay_warm(name, vocabulary, syntax):
    """tests/unit/chat/transcript/agents_test.cpp has the conversations."""
    assert list(rehearse(name)["syntax"].values()) == syntax
    run_cases("agents_test", name, REPRISE_TEST_VOCABULARY=f"{MODELS}/ggml-vocab-{vocabulary}.gguf")


def test_pictures_stand_where_qwens_template_puts_them():
    run_cases("pictures_test", "Qwen3.5-4B")  # llama.cpp's vocabulary lacks the pictures' tokens.


# These need another engine's functions or variables, or content in parts.
NOT_FOR_CHAT = ("-tts", "translategemma", "firefunction")


@pytest.mark.parametrize("name", [n for n in NAMES if not any(w in n for w in NOT_FOR_CHAT)])
def test_any_template_appends_or_warns(name):
    found = rehearse(name)
    # A boundary may come early, and the rehearsal's replies are not in every model's own format.
    assert broken(found).keys() <= {"boundaries enclose", "same content"}, broken(found)
    assert found["counts"]["edits win"] > 20
