"""Models that come and go keep their conversations, and their memory within the limit."""

import re
from pathlib import Path

import pytest

from support.doctor import MIB

# 34 MB of weights, for little arithmetic on a short conversation.
LARGE = {"hidden": 512, "feed_forward": 1344, "layers": 4}
AS_STORED = {"model.weights": "as-stored", "model.context": 2048}


@pytest.fixture
def resident(measures_memory):
    def read(server, field):
        """0 where it cannot be measured."""
        if not measures_memory:
            return 0
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(field + r":\s+(\d+) kB", status)[1]) << 10

    return read


def states(server):
    return {it["id"]: it["state"] for it in server.health()["models"]}


@pytest.fixture(scope="module")
def two_large(write_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    return {name: write_model(folder / name, seed=ord(name), **LARGE) for name in "ab"}


@pytest.mark.parametrize("tiers", [["disk"], ["ram"]], ids="+".join)
def test_two_models_that_do_not_fit_together_take_turns(
    serve, two_large, new_talk, tiers, resident
):
    limit = (200 if tiers == ["disk"] else 250) * MIB
    tables = {f"models.{name}.source": str(path) for name, path in two_large.items()}
    settings = AS_STORED | {"memory.limit": limit, "use.tiers": tiers}
    server = serve(settings | tables | ({"plugin.ram.size": "50M"} if "ram" in tiers else {}), None)
    talks = {name: new_talk(seed=ord(name), model=name) for name in two_large}
    turns = {name: [] for name in two_large}
    rounds = 10 if tiers == ["disk"] else 2
    for number in range(rounds):
        for name, talk in talks.items():
            turn = talk.append(server, 4) if number else talk.say(server, 130)
            assert turn.source == (tiers[0] if number else "none") and turn.warnings == []
            assert states(server) == {it: "loaded" if it == name else "unloaded" for it in talks}
            turns[name].append(turn)
    assert [it["loads"] for it in server.health()["models"]] == [rounds, rounds]
    assert resident(server, "VmHWM") <= limit

    for name, path in two_large.items():
        alone, talk = serve(AS_STORED | {"use.tiers": []}, path), new_talk(seed=ord(name))
        for number, turn in enumerate(turns[name]):
            own = talk.say(alone, 4 if number else 130)
            assert (own.text, own.logprobs) == (turn.text, turn.logprobs)
    assert turns["a"][0].logprobs != turns["b"][0].logprobs


def test_an_idle_model_gives_its_memory_back_and_returns_warm(
    serve, write_model, tmp_path, talk, resident
):
    model = write_model(tmp_path / "model", hidden=1024, feed_forward=2048, layers=4)
    assert (model / "model.safetensors").stat().st_size > 100e6
    server = serve(AS_STORED | {"server.idle_unload": "1s"}, model)
    talk.say(server)
    # Asking for the state is no use of the model, or this would wait for ever.
    server.wait_until(lambda: states(server) == {"model": "unloaded"})
    assert resident(server, "VmRSS") < 100 * MIB
    assert resident(server, "VmHWM") == 0 or resident(server, "VmHWM") > 100 * MIB
    assert "cache" not in server.health() and server.request("GET", "/metrics").status == 200
    assert talk.append(server).source == "disk"


def test_a_conversation_is_warm_under_a_table_and_without_one(serve, model, talk):
    with serve() as server:
        talk.say(server, 200)
    talk.model = "coder"
    with serve({"models.coder.source": str(model), "models.x.source": str(model)}, None) as server:
        assert talk.append(server).source == "disk"
    assert talk.append(serve()).source == "disk"


def test_one_opening_sent_to_two_models_stays_warm_on_both(
    serve, model, write_model, tmp_path, new_talk
):
    sources = {"a": model, "b": write_model(tmp_path / "tiny", seed=7)}
    tables = {f"models.{name}.source": str(path) for name, path in sources.items()}
    for limit in ("170M", "1G"):
        server = serve(tables | {"memory.limit": limit, "model.context": 1024}, None)
        talks = [new_talk(system=limit * 60, model=name) for name in sources]
        for talk in talks:
            talk.say(server, 200)
        for talk in talks * 3:
            talk.append(server)
        assert server.health()["models"][0]["loads"] == (4 if limit == "170M" else 1)
