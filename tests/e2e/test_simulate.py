"""`reprise simulate`, against a cache that is written here in a few lines."""

import json
import random
from xml.etree import ElementTree

import pytest

from support.server import run

PAGE = 128 * 1024


def agent(seed, turns=12):
    """A prompt that grows, and is now and then cut back. Agents never come within ten minutes of
    one another, the time for which the store favours the end of a read over the policy's choice."""
    draw, ids, requests, time = random.Random(seed), [], [], 700 * (seed % 10)
    for turn in range(turns):
        if draw.random() < 0.2:
            ids = ids[: draw.randrange(len(ids) + 1)]
        ids = ids + [1000 * turn + i for i in range(draw.randrange(1, 9))]
        time += 7000 * draw.randrange(1, 4)
        requests.append({"t": time, "in": 64 * len(ids) + 9, "out": 5, "hash_ids": ids})
    return {"block_size": 64, "requests": requests}


def reused_by_lru(traces, capacity):
    """Tokens, where the least recently used page that has no child goes first."""
    last_use, reused = {}, 0
    timed = [
        (it["t"], n, it["hash_ids"]) for n, trace in enumerate(traces) for it in trace["requests"]
    ]
    for time, number, ids in sorted(timed):
        pages = [(number, *ids[:end]) for end in range(2, len(ids) + 1, 2)]
        reused += 128 * sum(page in last_use for page in pages)
        last_use |= dict.fromkeys(pages[:capacity], time)
        while len(last_use) > capacity:
            del last_use[min(last_use, key=lambda page: (last_use[page], -len(page)))]
    return reused


def simulate(scratch, traces, *arguments):
    for number, trace in enumerate(traces):
        (scratch / f"{number}.json").write_text(json.dumps(trace))
    result = run(scratch, "simulate", ".", "--token-bytes=1K", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("tier", ["ram", "disk"])
@pytest.mark.parametrize("seed", range(4))
def test_lru_agrees_with_a_trivial_model(seed, tier, tmp_path):
    traces = [agent(10 * seed + i) for i in range(4)]
    pages = [8, 30, 50, 1000]
    sizes = ",".join(str(count * PAGE) for count in pages)
    report = simulate(
        tmp_path, traces, f"--capacity={sizes}", "--policy=lru", f"--set=use.tiers={tier}"
    )
    wanted = [reused_by_lru(traces, count) for count in pages]
    assert wanted[0] < wanted[-1] == report["unlimited"]["reused"]
    for result, reused in zip(report["results"], wanted, strict=True):
        assert (result["reused"], result["reread"]) == (reused, wanted[-1] - reused)
        assert result["hit_rate"] == reused / report["prompt_tokens"]
        assert result["tiers"][0]["bytes_read"] == 1024 * reused
    assert report["results"][-1]["tiers"][0]["bytes_written"] == report["unlimited"]["capacity"]


@pytest.mark.parametrize("policy", ["lru", "cost"])
def test_a_run_repeats_when_ranks_tie(policy, tmp_path):
    traces = [agent(seed) for seed in range(12)]
    for trace in traces:
        for turn, request in enumerate(trace["requests"]):
            request["t"] = 7000 * turn
    arguments = [f"--capacity={40 * PAGE},{80 * PAGE}", f"--policy={policy}", "--set=use.tiers=ram"]
    first, *others = (simulate(tmp_path, traces, *arguments) for _ in range(4))
    assert others == [first] * 3


def test_sub_agents_and_two_tiers(tmp_path):
    inner = agent(1)
    nested = {"requests": [{"t": 50, "requests": inner["requests"]}]}
    tiers = ["--set=use.tiers=['ram','disk']", f"--set=plugin.ram.size={2 * PAGE}", "--capacity=1G"]
    [result] = simulate(tmp_path, [nested], *tiers)["results"]
    assert result["reused"] == reused_by_lru([inner], 1000)
    ram, disk = (tier["bytes_read"] for tier in result["tiers"])
    assert ram > 0 and disk > 0 and ram + disk == 1024 * result["reused"]


def test_a_real_cache_in_the_tier_is_left_as_it_was(start, tmp_path):
    server = start({"plugin.disk.path": str(tmp_path / "cache/reprise/pages")})
    server.post("/v1/completions", prompt=[50] * 400, max_tokens=1)
    server.stop()
    before = sorted(tmp_path.rglob("*.blob"))
    simulate(tmp_path, [agent(1)], f"--capacity={2 * PAGE}")
    assert before and sorted(tmp_path.rglob("*.blob")) == before


def test_the_table_and_the_plot(tmp_path):
    simulate(tmp_path, [agent(1), agent(2)])
    result = run(tmp_path, "simulate", "0.json", "1.json", "--policy=lru,cost", "--plot=plot.svg")
    first_words = [line.split()[0] for line in result.stdout.splitlines()[2:]]
    assert first_words == ["unlimited"] + 4 * ["cost"] + 4 * ["lru"]
    lines = ElementTree.parse(tmp_path / "plot.svg").findall("{*}polyline")
    assert [len(line.get("points").split()) for line in lines] == [4, 4]


@pytest.mark.parametrize(
    ("trace", "complaint"),
    [
        ("{", "not valid JSON"),
        ('{"requests": []}\0x', "byte 16 is zero"),
        ("[1]", 'a list "requests" is missing'),
        ('{"requests": []}', "no prompt of over 128 tokens"),
        ('{"requests": [{"t": "0"}]}', '"t" must be'),
        ('{"requests": [{"t": 0, "in": -1, "hash_ids": []}]}', '"in" must be'),
        ('{"requests": [{"t": 0, "in": 200, "hash_ids": [1, "2"]}]}', '"hash_ids" must be'),
        ('{"block_size": 0, "requests": []}', '"block_size" is 0'),
    ],
)
def test_a_bad_trace_is_named(trace, complaint, tmp_path):
    (tmp_path / "bad.json").write_text(trace)
    result = run(tmp_path, "simulate", "bad.json")
    assert result.returncode == 1 and complaint in result.stderr
