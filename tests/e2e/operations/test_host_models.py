"""Gives tests/unit/chat/service its models, and runs it."""

import json
import subprocess

from support import tiny_models
from support.command import build_folder
from support.server import clean_environment


def test_plugins_get_models_from_the_host(tmp_path):
    for seed, name in enumerate(["served", "twin", "foreign"]):
        tiny_models.write_folder(tmp_path / name, seed=seed, head_size=32)
    file = tmp_path / "foreign/tokenizer.json"
    tokenizer = json.loads(file.read_text())
    words = tokenizer["model"]["vocab"]
    words["a"], words["b"] = words["b"], words["a"]
    file.write_text(json.dumps(tokenizer))
    program = build_folder() / "tests/bin/host_models"
    result = subprocess.run(
        program, cwd=tmp_path, env=clean_environment(tmp_path), capture_output=True, text=True
    )
    assert result.returncode == 0 and "All tests passed" in result.stdout, result.stdout
