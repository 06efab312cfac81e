"""Replicas that share a cache in a real Redis."""

import signal

import pytest

from support.command import build_folder
from support.plugins import check
from support.server import run, set_flags
from support.services import Nginx, Redis, SlowLink


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as started:
        yield started


def using(url, **options):
    settings = {f"plugin.redis.{key}": it for key, it in {"url": url, **options}.items()}
    return settings | {"use.tiers": ["redis"], "cache.persist_every": "0s"}


@pytest.mark.parametrize("alphabet", ["0123", "the r"])
def test_a_conversation_alternates_between_replicas_and_reads_only_its_tail(
    alphabet, serve, cold, new_talk, redis, tmp_path
):
    replicas = [serve(using(redis.url)) for _ in range(2)]
    # Letters merge, so the other replica needs the record of what was sampled, which `cold` lacks.
    talk = new_talk(alphabet=alphabet)
    with Nginx(tmp_path, replicas) as proxy:
        talk.say(proxy, 400)
        for _ in range(7):
            turn = talk.append(proxy, 150)
            assert turn.source == "redis" and not turn.warnings
            if alphabet.isdigit():
                talk.check_answer(cold, turn)
    assert [replica.health()["requests"]["finished"] for replica in replicas] == [4, 4]


@pytest.mark.parametrize("how", ["killed", "frozen"])
def test_an_outage_costs_a_reported_miss_and_no_error(how, serve, cold, talk, redis):
    first, second = (serve(using(redis.url, timeout_ms=200)) for _ in range(2))
    talk.say(first, 400)
    redis.kill() if how == "killed" else redis.process.send_signal(signal.SIGSTOP)
    turn = talk.say(second)
    assert turn.reason == "tier_failed" and f"cannot reach {redis.url}" in turn.detail
    talk.check_answer(cold, turn)

    redis.kill()
    redis.start()
    second.wait_until(lambda: not talk.say(second, 1).warnings)
    assert talk.append(first).source == "redis"


@pytest.mark.parametrize("tiers", [["redis"], ["ram", "redis"]], ids="+".join)
def test_replicas_agree_again_after_a_pause(tiers, serve, new_talk, redis, tmp_path):
    settings = using(redis.url, timeout_ms=700) | {"use.tiers": tiers}
    replicas = [serve(settings) for _ in range(2)]
    talk = new_talk(alphabet="the r")
    talk.say(replicas[0], 400)
    talk.append(replicas[1], 150)
    redis.process.send_signal(signal.SIGSTOP)
    paused = talk.say(replicas[0], 150)
    redis.process.send_signal(signal.SIGCONT)
    returned = talk.say(replicas[1], 150)
    assert (paused.reason, returned.reason) == ("tier_failed", "served_elsewhere")
    misses = replicas[1].health()["cache"]["misses"]
    assert misses["served_elsewhere"] == {"requests": 1, "read": returned.read}
    assert "served_elsewhere" in run(tmp_path, "doctor", "--url", replicas[1].url).stdout

    for turn in range(4):
        talk.append(replicas[turn % 2], 150)
        messages = [*talk.messages, {"role": "user", "content": "1"}]
        first, second = (it.post("/tokenize", messages=messages)["tokens"] for it in replicas)
        assert first == second


def test_a_slow_redis_keeps_nothing_from_the_disk(serve, new_talk, redis):
    talks = [new_talk(seed, alphabet="the r") for seed in range(4)]
    with SlowLink(redis, bytes_per_second=30_000) as link:
        server = serve(using(link.url, timeout_ms=600_000) | {"use.tiers": ["disk", "redis"]})
        for talk in talks:
            assert not talk.say(server, 2000).warnings
        disk, slow = server.health()["cache"]["tiers"]
        server.kill()
    assert slow["bytes_written"] < disk["bytes_written"] / 2
    server = serve()
    assert [talk.append(server).source for talk in talks] == ["disk"] * 4


def test_a_stop_gives_the_disk_everything_before_it_waits_for_redis(serve, new_talk, redis):
    talks = [new_talk(seed) for seed in range(8)]
    with SlowLink(redis, bytes_per_second=3_000) as link:
        tiers = {"use.tiers": ["disk", "redis"], "cache.persist_every": "1h"}
        server = serve(using(link.url, timeout_ms=600_000) | tiers)
        for talk in talks:
            talk.say(server, 500)
        server.process.send_signal(signal.SIGTERM)
        server.wait_for_log("waiting for the writes to redis; a faster tier has them all")
        server.kill()
    server = serve()
    assert {talk.append(server).source for talk in talks} == {"disk"}


def test_raw_prompts_alternate_between_replicas_that_are_far_from_redis(serve, talk, redis):
    with SlowLink(redis, delay=0.025) as link:
        replicas = [serve(using(link.url, timeout_ms=1000)) for _ in range(2)]
        prompt = ""
        for turn in range(7):
            if turn == 6:
                redis.process.send_signal(signal.SIGSTOP)
            known = len(prompt)
            prompt += talk.digits(200)
            body = {"prompt": prompt, "max_tokens": 1}
            report = replicas[turn % 2].post("/v1/completions", **body)["reprise"]
            if turn < 6:
                assert report["reused"] >= known - 1
        assert report["miss"]["reason"] == "tier_failed"
        redis.process.send_signal(signal.SIGCONT)


def test_a_password_works_and_is_never_shown(serve, talk, tmp_path):
    with Redis(tmp_path, "--requirepass", "s3cr@t") as redis:
        in_url = using(redis.url.replace("//", "//default:s3cr%40t@") + "/2")
        apart = using(redis.url + "/2", password="s3cr@t")
        servers = [serve(it) for it in (in_url, apart, using(redis.url, password="s3cr-no"))]
        talk.say(servers[0], 200)
        assert talk.append(servers[1]).source == "redis"
        assert "check plugin.redis.url and plugin.redis.password" in talk.say(servers[2]).detail
        shown = [it.log() + str(it.health()) for it in servers]
        for command in (["config"], ["config", "--json"], ["plugins"], ["plugins", "--json"]):
            shown += [run(tmp_path, *command, *set_flags(it)).stdout for it in (in_url, apart)]
        assert all(text and "s3cr" not in text for text in shown)


def test_it_stays_within_its_size_and_leaves_other_keys_alone(serve, new_talk, redis, tmp_path):
    redis.ask("SET", "re*:notes", "mine")
    settings = using(redis.url, size="2M", prefix="re*:")
    server = serve(settings)
    for seed in range(12):
        new_talk(seed).say(server, 1000)
    [tier] = server.health()["cache"]["tiers"]
    assert tier["evictions"] > 0 and tier["bytes"] <= 2 << 20
    assert run(tmp_path, "cache", "verify", *set_flags(settings)).returncode == 0
    server.stop()
    run(tmp_path, "cache", "prune", "--all", *set_flags(settings))
    assert redis.ask("KEYS", "*") == ["re*:notes"]


def test_a_full_redis_can_still_be_read_and_pruned(serve, talk, redis, tmp_path):
    first, second = (serve(using(redis.url)) for _ in range(2))
    talk.say(first, 400)
    redis.ask("CONFIG", "SET", "maxmemory", "1")
    turn = talk.append(second, 200)
    assert turn.source == "redis" and "raise its maxmemory" in " ".join(turn.warnings)
    assert run(tmp_path, "cache", "prune", "--all", *set_flags(using(redis.url))).returncode == 0
    assert redis.ask("DBSIZE") == ["0"]


def test_it_keeps_the_rules_of_a_tier(redis, tiny_model, tmp_path):
    found = check(
        tmp_path,
        build_folder() / "lib/reprise/plugins/redis.so",
        "--model",
        tiny_model,
        settings=using(redis.url),
    )
    assert (found["broken"], found["skipped"], redis.ask("DBSIZE")) == ({}, {}, ["0"])


@pytest.mark.parametrize(
    "url",
    [
        "host:1",
        "rediss://a",
        "redis://:pw@a:0",
        "redis://:pw@a/x",
        "redis://",
        "unix:///a?password=:pw",
        "u:pw@a:1",
    ],
)
def test_a_bad_url_stops_the_start(url, model, tmp_path):
    result = run(tmp_path, "serve", model, "--port=0", *set_flags(using(url)))
    assert (
        result.returncode == 1 and "write redis://" in result.stderr and ":pw" not in result.stderr
    )
    assert ":pw" not in run(tmp_path, "config", *set_flags(using(url))).stdout
