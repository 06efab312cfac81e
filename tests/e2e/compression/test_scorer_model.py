"""The attention scorer: when its model is loaded, where, and what happens when it fails."""

import re

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support import tiny_models
from support.doctor import on_a_card
from support.pasted_code import CONTEXT, HIGH, MARK, PastedCode
from support.server import run as run_program
from support.server import set_flags

DEBUG = {"log.level": "debug"}


def long_run():
    run = PastedCode()
    run.grow(100, 900, 900, 900, 500)
    return run


def scorer_part(server):
    """The device whose ledger has the scorer, and the bytes that it holds now."""
    for account in server.health()["memory"]["accounts"]:
        for part in account["parts"]:
            if part["name"] == "scorer of flowkv":
                return account["device"], part["charged"]
    raise AssertionError("the plan has no scorer")


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "qwen35"])
def test_it_cuts_by_the_model_and_the_same_every_time(serve, architecture):
    run = long_run()
    servers = [serve(architecture=architecture, scorer="attention", anchors=0) for _ in range(2)]
    prompt = run.prompt(servers[0])
    assert MARK in prompt and len(run.tokens(servers[0])) < HIGH
    assert prompt == run.prompt(servers[1]) != run.prompt(serve(anchors=0))


@pytest.mark.parametrize("residency", ["auto", "persistent", "request"])
def test_residency(serve, residency):
    server = serve(DEBUG, scorer="attention", residency=residency)
    stays = residency == "persistent"
    assert (scorer_part(server)[1] > 0) == stays
    for seed in (1, 2):
        run = PastedCode(seed)
        run.grow(2 * CONTEXT)
        assert MARK in run.prompt(server)
        assert (scorer_part(server)[1] > 0) == stays
    assert server.log().count("loaded the scorer") == (1 if stays else 2)


def test_scoring_runs_ahead_and_changes_no_cut(serve):
    server, run = serve(DEBUG, scorer="attention"), PastedCode()
    run.grow(100, 900, 900, 900)
    assert run.send(server)["reprise"]["compressed"] == 0
    server.wait_for_log(r"scored \d+ tokens in idle time")
    assert scorer_part(server) == (None, 0)
    run.grow(500)
    prompt = run.prompt(server)
    assert MARK in prompt and "for a request" not in server.log()

    unready = serve(DEBUG, scorer="attention", residency="request")
    assert run.prompt(unready) == prompt and "for a request" in unready.log()


def test_scores_and_cuts_are_kept_for_each_partition(serve):
    server, run = serve(DEBUG, scorer="attention"), long_run()
    passes = []
    for salt in ("", "a", "", "a", "b"):
        assert MARK in run.prompt(server, cache_salt=salt)
        passes.append(server.log().count("tokens for a request"))
    assert passes == [passes[0] * count for count in (1, 2, 2, 2, 3)] and passes[0] > 0


def test_a_stop_interrupts_scoring_ahead(serve, tmp_path):
    slow = tiny_models.write_folder(tmp_path / "slow", feed_forward=16384)
    server, run = serve(DEBUG, scorer="attention", model=str(slow)), PastedCode()
    run.grow(100, 900, 900, 900)
    run.send(server)
    server.wait_for_log("loaded the scorer")
    assert server.stop() == 0 and "released the scorer" in server.log()


def test_a_hang_up_interrupts_scoring(serve, tmp_path):
    slow = tiny_models.write_folder(tmp_path / "slow", feed_forward=16384)
    server, run = serve(DEBUG, scorer="attention", model=str(slow)), PastedCode()
    run.grow(200_000)
    connection = server.begin("POST", "/v1/chat/completions", {"messages": run.messages})
    server.wait_for_log("loaded the scorer")
    connection.close()
    server.wait_for_log("released the scorer")
    assert int(server.wait_for_log(r"scored (\d+) tokens")[1]) < 150_000
    assert "took the prompt" not in server.log()


def test_a_failing_model_leaves_messages_whole_and_says_so(serve, tmp_path):
    folder = tiny_models.write_folder(tmp_path / "broken")
    weights = load_file(folder / "model.safetensors")
    weights["model.layers.0.input_layernorm.weight"][:] = np.nan
    save_file(weights, folder / "model.safetensors")
    server, run = serve(scorer="attention", model=str(folder)), long_run()
    report = run.send(server)["reprise"]
    assert report["compressed"] == 0
    assert any("message 3 was left whole" in warning for warning in report["warnings"])


def test_a_scorer_that_does_not_fit_the_device_runs_on_the_cpu_or_is_refused(
    serve, model_of, tmp_path
):
    large = tiny_models.write_folder(tmp_path / "large", feed_forward=65536)
    card = on_a_card("16M") | {"model.context": CONTEXT, "plugin.flowkv.scorer": "attention"}
    assert scorer_part(serve(card))[0] == "card"

    card["plugin.flowkv.model"] = str(large)
    server, run = serve(card), PastedCode()
    assert scorer_part(server)[0] is None and "the scorer runs on the CPU" in server.log()
    run.grow(100, 520, 2000, 700)
    assert MARK in run.prompt(server)

    flags = set_flags(card | {"plugin.flowkv.backend": "card"})
    result = run_program(tmp_path, "serve", model_of("llama"), "--profile=flowkv", *flags)
    assert result.returncode != 0 and re.search("scorer of flowkv.*device card", result.stderr)
