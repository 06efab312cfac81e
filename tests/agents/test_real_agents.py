"""The real Claude Code and Codex read, edit and compact, and only a new tool costs a re-read."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import agent_run

# Its own processes too, so that none outlives the run.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
# What the template puts around new messages, and the words about a changed tool list.
GLUE = 300


def run_agent(name, folder, *flags):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode != 0:
        pytest.skip("no network namespace can be made here, and the agents never run outside one")
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    command = [*UNSHARE, sys.executable, "-m", "support.agent_run", name, folder, *flags]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)
    return json.loads((folder / "run.json").read_text()) | {"folder": folder}


@pytest.fixture(scope="module", params=list(agent_run.AGENTS))
def run(request, tmp_path_factory):
    return run_agent(request.param, tmp_path_factory.mktemp(request.param))


def generations(run):
    """Each with its report, and the length of its prompt and reply together."""
    result = []
    for exchange in run["exchanges"]:
        if exchange["kind"] != "other":
            last = json.loads(re.findall(r"^data: (.*)", exchange["reply"], re.M)[-1])
            report = last["reprise"]
            written = last.get("response", last)["usage"]["output_tokens"]
            result.append(exchange | report | {"end": report["reused"] + report["read"] + written})
    return result


def history(exchange):
    return exchange["request"].get("messages") or exchange["request"]["input"]


def texts(value):
    """All the text in messages, however the client has wrapped it this time."""
    if isinstance(value, dict):
        return texts([value.get(key, []) for key in ("content", "text", "output", "tool_name")])
    return [value] if isinstance(value, str) else [text for each in value for text in texts(each)]


def new_bytes(before, exchange):
    """Of the messages from the first new or edited one, replies aside."""
    old, new = history(before), history(exchange)
    same = 0
    while same < min(len(old), len(new)) and texts(old[same]) == texts(new[same]):
        same += 1
    theirs = [
        m for m in new[same:] if m.get("role") != "assistant" and m.get("type") != "reasoning"
    ]
    return len("\n".join(texts(theirs)).encode())


def test_it_does_the_task_with_no_protocol_error(run):
    assert run["status"] == 0 and agent_run.LAST_WORDS in run["stdout"], run["stderr"]
    assert (run["folder"] / "work/notes.txt").read_text() == "The colour is blue.\n"
    assert "The colour is red." in json.dumps(history(generations(run)[1]))
    assert {exchange["status"] for exchange in run["exchanges"]} == {200}
    assert "ERROR" not in run["stderr"]
    # A retry, or a request without a stream, would show as one more.
    kinds = " ".join(exchange["kind"] for exchange in generations(run))
    assert re.fullmatch("(turn ){4,}compaction after", kinds)
    assert all(exchange["request"]["stream"] for exchange in generations(run))


def test_every_appended_turn_reads_only_what_is_new(run):
    turns = [exchange for exchange in generations(run) if exchange["kind"] == "turn"]
    for before, turn in zip(turns, turns[1:], strict=False):
        if len(turn["request"]["tools"]) != len(before["request"]["tools"]):
            assert turn["miss"]["reason"] == "tools_changed"
            continue
        assert turn["reused"] >= before["end"] - 1, turn["miss"]
        assert turn["read"] <= new_bytes(before, turn) + GLUE
        assert turn["miss"] is None


def test_the_compaction_reads_only_what_is_new_or_edited(run):
    *_, before, compaction, after = generations(run)
    assert compaction["read"] <= new_bytes(before, compaction) + GLUE, compaction["miss"]
    assert "I have changed the colour" in json.dumps(history(after))
    assert after["end"] < before["end"]


def test_the_tool_list_did_change(run):
    """Or the tests above would not show what that costs."""
    assert len({len(exchange["request"].get("tools", [])) for exchange in generations(run)}) > 1


def test_claude_code_goes_on_after_a_pdf(run):
    warnings = [warning for exchange in generations(run) for warning in exchange["warnings"]]
    is_claude = any(exchange["path"].startswith("/v1/messages") for exchange in run["exchanges"])
    assert any("is left out, and the model is told" in each for each in warnings) == is_claude


def test_launch_wrote_no_settings(run):
    home = run["folder"] / "home"
    assert not [*home.rglob("config.toml"), *home.rglob("settings.json")]


def test_the_overflow_error_makes_claude_code_compact(tmp_path):
    run = run_agent("claude", tmp_path, "--overflow")
    story = " ".join(f"{each['kind']}:{each['status']}" for each in run["exchanges"])
    assert re.search("turn:200 turn:400 (compaction:400 )*compaction:200 after:200$", story)
    assert run["status"] == 0 and agent_run.LAST_WORDS in run["stdout"], run["stderr"]
