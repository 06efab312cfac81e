"""Conversations that leave the backend's memory, or outlive their server."""

import contextlib
import json
import os
import signal
import string
import subprocess
import time

import pytest

from support.blobs import list_blobs
from support.model_kinds import every_kind
from support.server import PATIENCE, clean_environment, program, run
from support.talk import HEADER

SMALL = {"memory.cache": "256K", "use.tiers": ["ram", "disk"], "plugin.ram.size": "384K"}
PLACES = {
    "resident": {"use.tiers": []},
    "ram": {"memory.cache": 0, "use.tiers": ["ram"]},
    "disk": {"memory.cache": 0},
}


def tier(server, name):
    return next(each for each in server.health()["cache"]["tiers"] if each["name"] == name)


@pytest.mark.parametrize("policy", ["density", "lru", "cost"])
@pytest.mark.parametrize(("count", "length"), [(12, 60), (2, 1000)], ids=["together", "alone"])
def test_conversations_larger_than_memory_read_only_what_is_new(
    serve, new_talk, cold, pages, policy, count, length
):
    server = serve(SMALL | {"use.policy": policy})
    talks = [new_talk(seed) for seed in range(count)]
    turns = [talk.say(server, length) for talk in talks]
    turns += [talk.append(server, length) for _ in range(5) for talk in talks]
    assert [turn.warnings for turn in turns if turn.warnings] == []
    assert "disk" in {turn.source for turn in turns}
    talks[0].check_answer(cold, talks[0].last)

    assert server.health()["cache"]["resident"]["bytes"] <= 256 << 10
    assert 0 < tier(server, "ram")["bytes"] <= 384 << 10
    assert tier(server, "disk")["hits"] > 0
    stored = sum(blob.path.stat().st_size for blob in list_blobs(pages, "page"))
    assert stored / (count if length == 1000 else 1) > (256 + 384) << 10


@pytest.mark.parametrize("kv", ["off", "q8", "q4", "q8/q4"])
@every_kind
def test_scores_are_equal_cold_resident_and_from_each_tier(serve, new_talk, cold, kv, architecture):
    if "/" in kv and architecture == "glm":
        pytest.skip("a latent takes one quantizer")
    reference = serve({"use.kv": kv, "use.tiers": []})
    for source, settings in PLACES.items():
        server, talk = serve(settings | {"use.kv": kv}), new_talk()
        talk.say(server, 700)
        for length in (20, 300):
            turn = talk.append(server, length)
            assert turn.source == source
            talk.check_answer(reference, turn)
    in_16_bits = talk.ask(cold, turn.messages, len(turn.messages), cache=False)
    assert (in_16_bits.logprobs == turn.logprobs) == (kv == "off")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_clean_restart_loses_nothing(serve, new_talk, how):
    server = serve()
    talks = [new_talk(seed, alphabet=string.ascii_lowercase) for seed in range(3)]
    for length in (10, 400):
        for talk in talks:
            talk.say(server, length)
    assert server.stop(how) == 0
    server = serve()
    regenerated = talks[0].ask(server, talks[0].last.messages)
    assert regenerated.read <= talks[0].count(HEADER)
    for talk in talks[1:]:
        before, turn = talk.last, talk.append(server)
        assert (turn.source, turn.replayed) == ("disk", 2 * before.reply_tokens)
        assert turn.reused >= before.prompt_tokens + before.reply_tokens - 1


def test_a_stop_in_the_middle_of_a_read_keeps_what_was_read(serve, talk, pages):
    server, messages = serve(), [{"role": "user", "content": talk.digits(9000)}]
    body = {"messages": messages, "max_tokens": 7000, "ignore_eos": True}
    with contextlib.closing(server.begin("POST", "/v1/chat/completions", body)):
        server.wait_until(lambda: list_blobs(pages, "page"))
        assert server.stop() == 0
    read = int(server.wait_for_log(r"request 1: prompt.*, read (\d+).*cancelled")[1])
    assert talk.ask(serve(), messages).reused >= min(read, 9000)


@pytest.mark.parametrize("period", ["0s", "500ms"])
@every_kind
def test_a_kill_loses_no_work_that_is_older_than_the_period(serve, talk, cold, pages, period):
    server = serve({"cache.persist_every": period})
    for length in (300, 300, 20):
        last = talk.say(server, length)
    # The server is idle, and we wait for less than the default period: only this one can pass.
    server.wait_until(
        lambda: any(blob.end >= last.prompt_tokens for blob in list_blobs(pages, "resume point")),
        seconds=30,
    )
    server.kill()
    turn = talk.append(serve())
    assert turn.source == "disk"
    talk.check_answer(cold, turn)


def test_within_the_period_turns_are_not_written_and_a_kill_loses_only_those(
    serve, talk, cold, pages, tmp_path
):
    server = serve()
    saved = talk.say(server, 600)
    server.stop()
    server = serve({"cache.persist_every": "1h"})
    for _ in range(12):
        talk.append(server, 50)
    server.kill()
    assert len([b for b in list_blobs(pages, "resume point") if b.end > saved.prompt_tokens]) <= 4
    assert run(tmp_path, "cache", "verify").returncode == 0
    turn = talk.say(serve())
    assert turn.reused >= saved.prompt_tokens
    talk.check_answer(cold, turn)


def test_superseded_resume_points_are_deleted(serve, talk, pages):
    server = serve({"cache.persist_every": "0s"})
    for _ in range(40):
        talk.say(server)
    server.stop()
    # The newest two, and those that edits to recent messages resume from.
    assert len(list_blobs(pages, "resume point")) <= 14


def test_two_servers_on_one_folder_continue_each_other(serve, talk, cold, pages, tmp_path):
    servers = [serve({"cache.persist_every": "0s"}) for _ in range(2)]
    talk.say(servers[0], 300)
    for number in range(1, 7):
        servers[0].wait_until(lambda: list_blobs(pages)[-1].end >= talk.last.prompt_tokens)
        turn = talk.append(servers[number % 2], 200)
        assert (turn.source, turn.warnings) == ("disk", [])
    talk.check_answer(cold, turn)
    assert run(tmp_path, "cache", "verify").returncode == 0


@pytest.mark.parametrize(
    ("settings", "way_out"),
    [
        ({"use.tiers": []}, "memory.cache"),
        ({"plugin.disk.size": "256K"}, "plugin.disk.size"),
        ({"cache.write_budget": "256K"}, "cache.write_budget"),
    ],
)
def test_a_conversation_that_cannot_be_kept_is_warned_of_in_that_reply(
    serve, talk, cold, settings, way_out
):
    server = serve(settings | {"memory.cache": "128K"})
    assert way_out in " ".join(talk.say(server, 4000).warnings)
    turn = talk.say(server)
    assert turn.reason in ("evicted", "tier_failed") and way_out in turn.detail
    talk.check_answer(cold, turn)
    assert ("could not be kept anywhere" in server.log()) == (way_out != "cache.write_budget")


@every_kind
def test_a_tier_that_is_full_of_found_conversations_takes_a_new_one(serve, new_talk, pages):
    settings = {"memory.cache": 0, "cache.persist_every": "0s"}
    server = serve(settings)
    for seed in range(4):
        new_talk(seed).say(server, 1000)
    server.stop()
    blobs = list(pages.rglob("*.blob"))
    for blob in blobs:
        os.utime(blob, (time.time() - 3600,) * 2)
    server = serve(settings | {"plugin.disk.size": sum(blob.stat().st_size for blob in blobs)})
    talk = new_talk(9)
    turns = [talk.say(server, 1000)] + [talk.append(server, 200) for _ in range(4)]
    assert [turn.warnings for turn in turns if turn.warnings] == []
    assert turns[-1].source == "disk" and tier(server, "disk")["evictions"] > 0


@every_kind
def test_each_conversation_takes_the_room_of_the_one_before(serve, new_talk, pages):
    def converse(server, seed):
        talk = new_talk(seed)
        return [talk.say(server, 1000)] + [talk.append(server, 100) for _ in range(4)]

    server = serve({"memory.cache": 0})
    converse(server, 0)
    server.stop()
    size = sum(blob.stat().st_size for blob in pages.rglob("*.blob"))
    server = serve({"memory.cache": 0, "plugin.disk.size": size * 3 // 2})
    turns = [turn for seed in range(1, 7) for turn in converse(server, seed)]
    assert [turn.warnings for turn in turns if turn.warnings] == []
    assert tier(server, "disk")["evictions"] > 0


def test_the_start_prints_the_plan_and_refuses_one_that_does_not_fit(serve, model, pages, tmp_path):
    log = serve(SMALL).log()
    assert "tiers in memory 384.0 KiB" in log and f"tier disk ({pages}), up to " in log
    assert "warning" not in log
    for setting in ("memory.cache=1G", "memory.live=1G", "plugin.ram.size=1G"):
        flags = ["--set=memory.limit=1G", "--set=use.tiers=ram", f"--set={setting}"]
        refusal = run(tmp_path, "serve", model, "--port=0", *flags)
        assert refusal.returncode == 1
        assert "over memory.limit of 1.0 GiB; lower " in refusal.stderr.splitlines()[-1]


def test_a_model_of_35_megabytes_serves_within_200_mebibytes(serve, write_model, talk, tmp_path):
    model = write_model(tmp_path / "tiny", hidden=512, feed_forward=1344, layers=4)
    assert (model / "model.safetensors").stat().st_size > 35e6
    server = serve({"memory.limit": "200M", "model.weights": "as-stored"}, model)
    talk.say(server, 200)
    assert talk.append(server).warnings == [] and "warning" not in server.log()


@pytest.mark.parametrize("key", ["use.kv", "use.tiers", "use.policy"])
def test_an_unknown_plugin_is_refused_before_a_model_is_looked_for(tmp_path, key):
    for command in ("config", "serve"):
        refusal = run(tmp_path, command, "owner/absent", f"--set={key}=x", "--set=server.port=0")
        assert refusal.returncode == 1
        assert f"--set: {key}: " in refusal.stderr and 'named "x" (installed: ' in refusal.stderr


def test_the_cache_command_lists_verifies_and_prunes_private_files(serve, talk, pages, tmp_path):
    server = serve()
    talk.say(server, 600)
    server.stop()
    assert all(path.stat().st_mode & 0o077 == 0 for path in [pages, *pages.iterdir()])
    assert "tiny" in run(tmp_path, "cache", "ls").stdout
    assert json.loads(run(tmp_path, "cache", "ls", "--json").stdout)
    assert run(tmp_path, "cache", "verify").returncode == 0
    list_blobs(pages, "page")[0].path.write_bytes(b"")
    assert run(tmp_path, "cache", "verify").returncode == 1
    assert run(tmp_path, "cache", "prune", "--all").returncode == 0
    assert list_blobs(pages) == []


@pytest.mark.parametrize("ending", ["end of input", "SIGTERM"])
def test_the_terminal_chat_writes_its_cache_as_it_ends(model, talk, tmp_path, ending):
    command = ["chat", str(model), "--max-tokens=5", "--set=log.level=warning"]
    line = talk.digits(100) + "\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    environment = clean_environment(tmp_path)
    with subprocess.Popen([program(), *command], env=environment, text=True, **pipes) as chat:
        print(line, file=chat.stdin, flush=True)
        assert chat.stderr.readline().startswith("[reused 0,")
        chat.terminate() if ending == "SIGTERM" else chat.stdin.close()
        assert chat.wait(PATIENCE) == 0
    summary = run(tmp_path, *command, stdin=line).stderr
    assert int(summary.split()[1].rstrip(",")) > 100


def test_default_servers_on_one_folder_explain_what_they_read_again(serve, talk):
    servers = [serve(), serve()]
    talk.say(servers[0], 300)
    for turn in range(1, 6):
        known = talk.last.prompt_tokens
        now = talk.say(servers[turn % 2], 150)
        assert now.reused < known and now.reason == "evicted"
        assert "cache.persist_every" in now.detail


def test_what_is_too_old_goes_from_an_idle_server(serve, talk, pages):
    server = serve({"cache.max_age": "2s", "cache.persist_every": "0s"})
    talk.say(server, 300)
    server.wait_until(lambda: server.health()["cache"]["resident"]["tokens"] == 0)
    server.wait_until(lambda: not list(pages.glob("*.blob")))
    turn = talk.say(server)
    assert (turn.reused, turn.replayed, turn.reason) == (0, 0, "evicted")
    assert "cache.max_age" in turn.detail
