"""`server.trace`, and `reprise simulate` on what it writes."""

import json
import random
import stat

import pytest
from tokenizers import Tokenizer

from support import tiny_models
from support.server import run
from support.talk import Talk
from support.traces import simulate


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.write_folder(tmp_path_factory.mktemp("models") / "tiny", context=4096)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.jsonl"


def requests_in(path):
    lines = [json.loads(line) for line in path.read_text().splitlines() if line.endswith("}")]
    return [line for line in lines if "t" in line]


def test_a_simulation_of_the_trace_reuses_the_pages_that_the_server_did(start, model, path):
    server = start({"server.trace": str(path)}, model)
    system = {"role": "system", "content": "Answer the swordfish riddles briefly. " * 10}
    talks, reused = [[system], [system]], []
    for turn in range(7):
        messages = talks[turn % 2]
        if turn == 6:
            del messages[3:]
        messages.append({"role": "user", "content": f"{turn}: what is next? " * 12})
        reply = server.post(
            "/v1/chat/completions", messages=messages, max_tokens=150, ignore_eos=True, seed=turn
        )
        messages.append(reply["choices"][0]["message"])
        reused.append(reply["reprise"]["reused"])
    server.stop()

    requests = requests_in(path)
    assert [it["reused"] for it in requests] == reused and min(reused[1:]) > 128
    conversations = [it["conversation"] for it in requests]
    assert conversations == (conversations[:2] * 4)[:7] and len(set(conversations)) == 2
    assert all(it["reply_ids"] and it["stop"] == "max_tokens" for it in requests)
    assert "swordfish" not in path.read_text() and stat.S_IMODE(path.stat().st_mode) == 0o600
    [result] = simulate(path.parent, [], "--capacity=1G")["results"]
    assert result["reused"] == sum(tokens // 128 * 128 for tokens in reused)


@pytest.mark.parametrize(
    "options", [{"architecture": "qwen35"}, {"architecture": "gpt-oss", "window": 200}]
)
def test_resume_points_and_windows_are_simulated_as_they_are_served(start, options, tmp_path):
    model = tiny_models.write_folder(tmp_path / "tiny", context=8192, **options)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json")).compile()

    def serve_and_simulate(size):
        path = tmp_path / str(size) / "trace.jsonl"
        path.parent.mkdir()
        settings = {"memory.cache": 0, "cache.persist_every": "0s", "plugin.cpu.threads": 1}
        settings |= {"server.trace": str(path), "plugin.disk.size": size, "use.policy": "lru"}
        server, draw = start(settings, model), random.Random(1)
        talks = [Talk(tokenizer, seed, system="7" * 400) for seed in range(4)]
        for _ in range(40):
            talk = draw.choice(talks)
            if len(talk.messages) > 3 and draw.random() < 0.25:
                del talk.messages[1 + 2 * draw.randrange(len(talk.messages) // 2) :]
            talk.say(server, draw.randint(100, 500))
        health = server.health()
        server.stop()
        plan = health["memory"]["plan"]
        shape = [f"--token-bytes={plan['token_bytes']}", f"--state-bytes={plan['state_bytes']}"]
        if plan["window"]:
            shape[1:] = ["--window=200", f"--window-bytes={plan['window_token_bytes']}"]
        result = run(
            path.parent, "simulate", ".", "--json", "--policy=lru", f"--capacity={size}", *shape
        )
        [result] = json.loads(result.stdout)["results"]
        reused = sum(it["reused"] // 128 * 128 for it in requests_in(path))
        return reused, health["cache"]["tiers"][0], result

    everything, tier, result = serve_and_simulate(1 << 30)
    assert result["reused"] == everything
    assert 0.7 < result["tiers"][0]["bytes_written"] / tier["bytes_written"] <= 1
    reused, _, result = serve_and_simulate(tier["bytes"] * 3 // 10)
    assert reused <= result["reused"] < 0.85 * everything


def test_ids_are_shared_only_within_one_partition_and_one_run(start, model, path):
    settings = {f"server.keys.{owner}": f"secret-of-{owner}" for owner in ("alice", "bob")}
    for _ in range(2):
        server = start(settings | {"server.trace": str(path)}, model)
        for owner, more in [
            ("alice", {}),
            ("alice", {}),
            ("bob", {}),
            ("alice", {"cache_salt": "apart"}),
            ("alice", {"cache": False}),
        ]:
            body = {"prompt": [50] * 300, "max_tokens": 1} | more
            key = {"Authorization": f"Bearer secret-of-{owner}"}
            assert server.request("POST", "/v1/completions", body, key).status == 200
        server.stop()
    requests = requests_in(path)
    assert len(requests) == 8 and requests[0]["hash_ids"] == requests[1]["hash_ids"]
    assert len({page for it in requests for page in it["hash_ids"]}) == 2 * 3 * 2
    assert len({it["owner"] for it in requests}) == 2 * 2
    assert "alice" not in path.read_text()


def test_a_crash_leaves_a_trace_that_is_read_and_added_to(start, model, path):
    for runs in (1, 2):
        server = start({"server.trace": str(path)}, model)
        for _ in range(3):
            server.post("/v1/completions", prompt=[50] * 300, max_tokens=1)
        server.wait_until(lambda runs=runs: len(requests_in(path)) == 2 * runs + 1)
        server.kill()
        path.write_bytes(path.read_bytes()[:-20])
        report = simulate(path.parent, [])
        assert (report["requests"], report["unlimited"]["reused"]) == (2 * runs, 256 * runs)


def test_a_path_that_cannot_take_the_trace_stops_the_start(start, model, path, tmp_path):
    start({"server.trace": str(path)}, model)
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    full = tmp_path / "full.jsonl"
    with full.open("wb") as file:
        file.write(path.read_bytes())
        file.truncate(256 << 20)
    for name, complaint in [
        (tmp_path / "absent/trace.jsonl", "No such file"),
        (tmp_path, "Is a directory"),
        (notes, "something other than"),
        (path, "another server"),
        (full, "holds up to 256"),
    ]:
        result = run(tmp_path, "serve", model, "--port=0", f"--set=server.trace={name}")
        assert result.returncode == 1 and "server.trace" in result.stderr
        assert complaint in result.stderr
    assert notes.read_text() == "mine"
