"""The policy `density` beside `lru` and the optimum, on simulated traffic of several kinds."""

import pytest

from support import traces
from support.traces import capacities, simulate, trace_of

SHAPES = {
    "dense": [],
    "hybrid": ["--state-bytes=512K"],
    "window": ["--window=512", "--window-bytes=1K"],
}


def hit_rates(scratch, trace, *arguments):
    """Those of density, lru and the optimum, at each capacity."""
    report = simulate(scratch, [trace], "--policy=density,lru", "--set=use.tiers=ram", *arguments)
    rates = [it["hit_rate"] for it in report["results"] + report["optimum"]]
    count = len(report["optimum"])
    return list(zip(rates[:count], rates[count:-count], rates[-count:], strict=True))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "workload",
    [
        traces.agents,
        traces.agents_with_side_requests,
        traces.changing_pace,
        traces.chats,
        traces.chats_beside_a_batch,
        traces.chats_of_many_apps,
        traces.chats_with_edits,
        traces.one_shots,
        traces.round_robin,
        traces.unlabelled_chats,
    ],
)
def test_it_loses_next_to_nothing_to_lru(workload, shape, tmp_path):
    # There the order of turns is random, and what has been learnt keeps becoming wrong.
    most = 0.015 if workload is traces.changing_pace else 0.005
    sizes = capacities(150, 400, 1000, 2500)
    for density, lru, optimum in hit_rates(tmp_path, trace_of(workload), sizes, *SHAPES[shape]):
        assert lru - most < density <= optimum


@pytest.mark.parametrize(
    ("workload", "pages", "share"),
    [
        (traces.agents, 400, 0.45),
        (traces.round_robin, 400, 0.8),
        (traces.chats_beside_a_batch, 400, 0.2),
        (traces.one_shots, 400, 0.2),
    ],
)
def test_it_closes_much_of_the_distance_to_the_optimum(workload, pages, share, tmp_path):
    [(density, lru, optimum)] = hit_rates(tmp_path, trace_of(workload), capacities(pages))
    assert density - lru > share * (optimum - lru) > 0.02


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_among_old_conversations_one_person_reads_no_more_than_with_lru(seed, shape, tmp_path):
    trace = trace_of(traces.one_person, seed)
    for density, lru, _ in hit_rates(tmp_path, trace, capacities(700, 1500), *SHAPES[shape]):
        assert density >= lru


def test_a_branch_that_was_left_goes_before_an_older_conversation(tmp_path):
    traffic = traces.Traffic()
    older, opening = traffic.new(10), traffic.new(2)
    traffic.send(0, 1, older)
    traffic.send(10, 2, opening + traffic.new(8))
    traffic.send(20, 2, opening + traffic.new(8))
    traffic.send(30, 1, older)
    [(density, lru, optimum)] = hit_rates(tmp_path, traffic.trace(), capacities(20))
    assert lru < density == optimum


@pytest.mark.parametrize("shape", SHAPES)
def test_a_slow_newcomer_displaces_fast_conversations_that_have_ended(shape, tmp_path):
    traffic = traces.Traffic()
    traces.round_robin(traffic)
    arguments = [capacities(400), "--policy=density", *SHAPES[shape]]
    [before] = simulate(tmp_path, [traffic.trace()], *arguments)["results"]
    pages = traffic.new(100)
    traffic.send(5000, 99, pages)
    traffic.send(90000, 99, pages + traffic.new(1))
    [after] = simulate(tmp_path, [traffic.trace()], *arguments)["results"]
    assert after["reused"] - before["reused"] == 128 * 100
