"""The installed tree, away from the checkout."""

import json
import re
import shutil
import subprocess

import pytest

from support.plugins import REPOSITORY
from support.server import Server, clean_environment, run


@pytest.fixture
def serves(tiny_model, tmp_path, monkeypatch):
    names = {it["name"] for it in json.loads(run(tmp_path, "plugins", "--json").stdout)["plugins"]}

    def serves(tree):
        monkeypatch.setenv("REPRISE_TEST_BUILD", str(tree))
        plugins = json.loads(run(tmp_path, "plugins", "--json").stdout)["plugins"]
        assert {it["name"] for it in plugins} == names
        assert all(it["file"].startswith(str(tree)) for it in plugins)
        with Server(tiny_model, tmp_path) as server:
            reply = server.post("/v1/completions", prompt="Hi", max_tokens=3, ignore_eos=True)
            assert reply["usage"]["completion_tokens"] == 3
            assert b"<title>Reprise" in server.request("GET", "/").body

    return serves


def test_a_moved_tree_serves(installed, serves):
    serves(installed)


def test_every_profile_is_valid(installed, tmp_path):
    profiles = list((installed / "share/reprise/configs").iterdir())
    assert len(profiles) == len(list(REPOSITORY.glob("configs/*.toml")))
    for profile in profiles:
        result = run(tmp_path, "config", "--profile", profile.stem)
        assert result.returncode == 0, result.stderr
        assert "has no effect" not in result.stderr or "cannot run here" in result.stderr


def test_the_tutorial_runs_as_written(installed, tiny_model, tmp_path):
    text = (REPOSITORY / "docs/tutorial.md").read_text()
    text = text.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(tiny_model))
    with Server(tiny_model, tmp_path, {"server.trace": str(tmp_path / "trace.jsonl")}) as server:
        for length in (200, 400):
            server.post("/v1/completions", prompt=[5] * length, max_tokens=1)
    text = text.replace("simulate trace.jsonl", "simulate ../trace.jsonl")
    script = "set -e\n"
    for name, kind, block in re.findall(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", text, re.DOTALL):
        if name:
            script += f"cat > {name} <<'END'\n{block}END\n"
        elif kind == "sh" and "./run" not in block and "reprise serve" not in block:
            script += block
    environment = clean_environment(tmp_path) | {
        "PATH": f"{installed}/bin:{shutil.which('cmake').removesuffix('/cmake')}:/usr/bin:/bin",
        "REPRISE_MODEL_SOURCE": str(tiny_model),
    }
    result = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count(" 0 broken") == 3 and "bit for bit" in result.stdout
    assert re.search(r"^byte +\d+ ", result.stdout, re.MULTILINE)
    assert "twice" in result.stdout.rpartition(" 0 broken")[2]
    settings = {"plugins.path": [str(tmp_path / "byte/build")], "use.kv": "byte"}
    with Server(tiny_model, tmp_path, settings) as server:
        assert "keys and values byte" in server.log()
