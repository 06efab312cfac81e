"""`reprise simulate`, against a cache that is written here in a few lines."""

import itertools
import json
import random
from xml.etree import ElementTree

import pytest

from support.server import run
from support.traces import PAGE, Traffic, capacities, simulate


def agent(seed, turns=12):
    """A prompt that grows, and is now and then cut back. No two agents come at once."""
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


@pytest.mark.parametrize("policy", ["density", "lru", "cost"])
def test_a_run_repeats_when_ranks_tie(policy, tmp_path):
    traces = [agent(seed) for seed in range(12)]
    for trace in traces:
        for turn, request in enumerate(trace["requests"]):
            request["t"] = 7000 * turn
    arguments = [f"--capacity={40 * PAGE},{80 * PAGE}", f"--policy={policy}", "--set=use.tiers=ram"]
    first, *others = (simulate(tmp_path, traces, *arguments) for _ in range(4))
    assert others == [first] * 3


def most_hits(steps, capacity, needs_parents):
    """Tries every choice of what to keep after each step. A step reuses pages, or writes them."""
    best = {frozenset(): 0}
    for pages, is_reuse in steps:
        after = {}
        for held, hits in best.items():
            gain = len(list(itertools.takewhile(held.__contains__, pages))) if is_reuse else 0
            choices = held.union(pages)
            for kept in itertools.combinations(choices, min(capacity, len(choices))):
                if not needs_parents or all(len(it) == 1 or it[:-1] in kept for it in kept):
                    after[frozenset(kept)] = max(after.get(frozenset(kept), 0), hits + gain)
        best = after
    return max(best.values())


@pytest.mark.parametrize("has_replies", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_the_optimum_is_the_best_of_all_choices(seed, has_replies, tmp_path):
    traffic, steps = Traffic(seed), []
    for time in range(14):
        ids = [traffic.draw.randrange(2) for _ in range(traffic.draw.randint(1, 4))]
        pages = [tuple(ids[: end + 1]) for end in range(len(ids))]
        length = traffic.draw.randint(1, len(ids)) if has_replies else len(ids)
        traffic.send(time, 0, ids[:length], out=512, reply_ids=ids[length:])
        steps += [(pages[:length], True), (pages[length:], False)]
    sizes = [1, 2, 3, 4, 5]
    report = simulate(tmp_path, [traffic.trace()], capacities(*sizes))
    wanted = [128 * most_hits(steps, size, needs_parents=not has_replies) for size in sizes]
    assert [it["reused"] for it in report["optimum"]] == wanted
    assert wanted[0] < wanted[-1]


def reused_pages(scratch, prompts, *arguments, **fields):
    traffic = Traffic()
    for time, (conversation, pages) in enumerate(prompts):
        traffic.send(time, conversation, pages)
    [result] = simulate(scratch, [traffic.trace() | fields], "--policy=lru", *arguments)["results"]
    return result["reused"] // 128


def test_a_hybrid_model_resumes_only_at_a_point(tmp_path):
    first, hybrid = list(range(40)), ["--state-bytes=128K", "--capacity=1G"]
    assert reused_pages(tmp_path, [(0, first), (0, first + [40])], *hybrid) == 40
    # The policy wants a point at every 2,048 tokens, and after the system prompt.
    edited = [(0, first), (0, first[:30] + [99])]
    assert reused_pages(tmp_path, edited, "--capacity=1G") == 30
    assert reused_pages(tmp_path, edited, *hybrid) == 16
    assert reused_pages(tmp_path, edited, *hybrid, system_tokens=128 * 20) == 20


def test_resume_points_take_room_until_they_are_superseded(tmp_path):
    growing = [(0, list(range(length))) for length in range(1, 16)]
    prompts = [(1, [100, 101]), *growing, (1, [100, 101, 102])]
    everything = sum(range(15)) + 2
    # 17 pages, the other conversation's point, ten that are wanted and one that is about to go.
    # One page more holds the tokens that the points have beyond their pages.
    for pages, is_enough in [(18 + 4 * 12, True), (17 + 4 * 8, False)]:
        reused = reused_pages(tmp_path, prompts, "--state-bytes=512K", capacities(pages))
        assert (reused == everything) == is_enough


def test_a_model_with_a_window_resumes_only_where_that_is_kept(tmp_path):
    first, window = list(range(20)), ["--window=256", "--window-bytes=1K"]
    edited = [(0, first), (0, first[:10] + [99])]
    assert reused_pages(tmp_path, edited, *window, capacities(40)) == 10
    # There is room for the pages, and for the window and the few tokens at their end.
    room = f"--capacity={22 * PAGE + PAGE // 2}"
    assert reused_pages(tmp_path, edited, *window, room) == 0
    assert reused_pages(tmp_path, [(0, first), (0, first + [20])], *window, room) == 20
    assert "go together" in run(tmp_path, "simulate", ".", "--window=256").stderr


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
    assert first_words == ["unlimited"] + 4 * ["optimum"] + 4 * ["cost"] + 4 * ["lru"]
    lines = ElementTree.parse(tmp_path / "plot.svg").findall("{*}polyline")
    assert [len(line.get("points").split()) for line in lines] == [4, 4, 4]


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
        ('{"requests": [{"t": 0, "api_time": -1}]}', '"api_time" must be'),
        ('{"requests": [{"t": 0, "conversation": "a"}]}', '"conversation" must be'),
        ('{"reprise_trace":1,"block_size":128}\n{"t":\n', "line 2 of bad.json"),
        ('{"block_size": 0, "requests": []}', '"block_size" is 0'),
        ('{"block_size": 4097, "requests": []}', "not 1 to 4096"),
    ],
)
def test_a_bad_trace_is_named(trace, complaint, tmp_path):
    (tmp_path / "bad.json").write_text(trace)
    result = run(tmp_path, "simulate", "bad.json")
    assert result.returncode == 1 and complaint in result.stderr


@pytest.mark.parametrize("gap", ["\n", "\r\n", "\n \n"])
@pytest.mark.parametrize("ending", ["", "\n", "\n\n"])
def test_servers_traces_that_a_script_has_joined_lose_no_request(gap, ending, tmp_path):
    request = {"t": 0, "in": 300, "hash_ids": [1, 2]}
    lines = 2 * [{"block_size": 128, "reprise_trace": 1}, request, request]
    (tmp_path / "joined.jsonl").write_text(gap.join(map(json.dumps, lines)) + ending)
    assert simulate(tmp_path, [])["requests"] == 4


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_trace_of_a_server_is_read_or_named(seed, tmp_path):
    traffic = Traffic(seed)
    for time in range(4):
        traffic.send(time, time % 2, list(range(time + 2)), api_time=1.5, out=300, reply_ids=[7, 8])
    lines = ['{"reprise_trace":1,"block_size":128}', *map(json.dumps, traffic.requests), ""]
    text = list("\n".join(2 * lines))
    for _ in range(2):
        text[traffic.draw.randrange(len(text))] = traffic.draw.choice(["", "\n", "-", "999", "e9"])
    (tmp_path / "bad.jsonl").write_text("".join(text))
    shape = ["--state-bytes=1M", "--window=200", "--window-bytes=1K"]
    result = run(tmp_path, "simulate", "bad.jsonl", *shape)
    assert result.returncode == 0 or (result.returncode == 1 and "bad.jsonl" in result.stderr)
