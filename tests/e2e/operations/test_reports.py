"""/health, /metrics, `reprise bench`, and where a refused setting came from."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support import tiny_models
from support.command import refuse, succeed
from support.doctor import GIB, MIB, on_a_card, parts

RAW = "/v1/completions"


def metrics(server):
    reply = server.request("GET", "/metrics")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    samples = {}
    for family in text_string_to_metric_families(reply.body.decode()):
        assert family.documentation and family.type in ("counter", "gauge")
        for sample in family.samples:
            key = (sample.name.removeprefix("reprise_"), *sample.labels.values())
            assert key not in samples
            samples[key] = sample.value
    return samples


def test_health_and_metrics_agree_with_the_replies(start, tmp_path):
    name = 'a "tiny" \\ model'
    model = tiny_models.write_folder(tmp_path / name)
    settings = {"memory.limit": "1G", "memory.cache": "256K", "cache.persist_every": "0s"}
    server = start(settings, model)
    prompts = [[number] * 700 for number in (1, 2, 3)] + [[1] * 710]
    replies = [server.post(RAW, prompt=it, max_tokens=3, ignore_eos=True) for it in prompts]
    reused, read = (sum(it["reprise"][key] for it in replies) for key in ("reused", "read"))
    server.wait_until(lambda: server.health()["requests"]["finished"] == 4)
    health, seen = server.health(), metrics(server)

    cache = health["cache"]
    assert cache["reused"] == seen["prompt_tokens_total", "reused"] == reused >= 699
    assert cache["read"] == seen["prompt_tokens_total", "read"] == read
    # The last prompt does not hold the first reply.
    assert cache["misses"] == {
        "new_conversation": {"requests": 3, "read": 2100},
        "history_edited": {"requests": 1, "read": read - 2100},
    }
    assert cache["recent_misses"] == [it["reprise"]["miss"] for it in reversed(replies)]
    assert seen["cache_misses_total", "new_conversation"] == 3
    assert seen["cache_misses_total", "evicted"] == 0
    assert cache["evictions"] == seen["cache_evictions_total",] >= 2
    assert "memory.cache" in cache["recent_evictions"][0]["cause"]
    assert cache["tiers"][0]["hits"] == seen["tier_hits_total", "disk"] > 0
    assert seen["requests_total", "finished"] == 4 and seen["reply_tokens_total",] == 12
    assert seen["model_info", name] == 1

    (host,) = health["memory"]["accounts"]
    assert host["limit"] == seen["memory_limit_bytes", "host"] == GIB
    assert host["total"] == sum(parts(host).values()) <= GIB
    assert parts(host) == {k[2]: v for k, v in seen.items() if k[0] == "memory_reserved_bytes"}
    assert parts(host)["memory.cache"] == 256 << 10
    assert [part["charged"] for part in host["parts"] if part["name"].startswith("requests")] == [0]


@pytest.mark.parametrize("unified", [False, True])
def test_a_device_has_its_own_ledger_which_bounds_the_context(start, tmp_path, unified):
    model = tiny_models.write_folder(tmp_path / "model", context=1_000_000)
    server = start(on_a_card("100M", unified=unified, driver="30M"), model)
    server.post(RAW, prompt="Hello", max_tokens=2)
    memory = server.health()["memory"]
    host, card = memory["accounts"]
    assert (card["device"], card["limit"]) == ("card", 100 * MIB)
    assert 99 * MIB < card["total"] <= 100 * MIB and memory["plan"]["context"] < 1_000_000
    assert "weights" in parts(card) and ("weights" in parts(host)) == unified
    assert parts(host)["driver"] == 30 * MIB
    assert metrics(server)["memory_limit_bytes", "card"] == 100 * MIB
    assert "within the 100.0 MiB of device card" in server.log()
    assert "the pool holds 1 of that full length" in server.log()


def test_a_size_over_the_limit_is_refused_with_its_line_unless_allowed(start, tiny_model, tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "default"\n[memory]\ncache = "2G"\n')
    arguments = ["serve", tiny_model, "--port=0", "--profile=mine.toml", "--set=use.tiers=off"]
    line = refuse(*arguments, cwd=tmp_path, env={"REPRISE_MEMORY_LIMIT": "1G"})
    assert "memory.cache 2.0 GiB = " in line and "memory.allow_over_limit" in line
    assert f"memory.cache is set by {tmp_path}/mine.toml:3" in line
    assert "memory.limit is set by REPRISE_MEMORY_LIMIT" in line and "default.toml" not in line

    server = start({"memory.limit": "1G", "memory.cache": "2G", "memory.allow_over_limit": True})
    assert re.search("warning.*over memory.limit.*allow_over_limit", server.log())
    assert server.post(RAW, prompt="Hello", max_tokens=1)["reprise"]["warnings"] == []
    assert server.health()["context"] == 512


def test_config_warns_of_settings_without_effect():
    keys = ["use.tiers=off", "plugin.disk.size=1G", "cache.persist_every=0s"]
    log = succeed("config", *(f"--set={key}" for key in keys)).stderr
    assert re.findall(r"(\S+) has no effect", log) == ["cache.persist_every", "plugin.disk.size"]
    assert "no effect" not in succeed("config", *(f"--set={key}" for key in keys[1:])).stderr


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_bench_compares_several_streams_with_one(tmp_path, architecture):
    model = tiny_models.write_folder(tmp_path, architecture)
    flags = ["--streams=6", "--prefill=0", "--decode=4", "--depth=0,70", "--repeats=2", "--json"]
    results = json.loads(succeed("bench", model, *flags).stdout)["results"]
    assert [(it["depth"], it["streams"]) for it in results] == [(0, 1), (0, 6), (70, 1), (70, 6)]
    one, six = results[2:]
    ratio = six["tokens_per_second"] / one["tokens_per_second"]
    assert len(six["runs"]) == 2 and six["times_one_stream"] == pytest.approx(ratio)
