"""Drives tests/unit/chat/template/render_templates.cpp, which describes cases and answers."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any


def render_all(cases: list[dict[str, Any]]) -> list[dict[str, Any]]:
    program = Path(os.environ["REPRISE_TEST_BUILD"]) / "tests/bin/render_templates"
    lines = "".join(json.dumps(case) + "\n" for case in cases).encode()
    output = subprocess.run([program], input=lines, stdout=subprocess.PIPE, check=True).stdout
    answers = [json.loads(line) for line in output.splitlines()]
    assert len(answers) == len(cases)
    return answers


def trusted_text(answer: dict[str, Any]) -> str:
    """The prompt with each literal span replaced by one NUL."""
    text = bytearray(answer["text"].encode())
    for begin, end in reversed(answer["literal"]):
        text[begin:end] = b"\0"
    return text.decode()
