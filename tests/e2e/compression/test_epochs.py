"""History compression through the program, with the scorer that needs no model."""

import json
import re

import pytest

from support.clients import CLIENTS, plain
from support.pasted_code import CONTEXT, HIGH, LOW, MARK, PastedCode
from support.server import run as run_program


def test_up_to_the_mark_the_tokens_are_those_of_a_server_without_it(serve):
    server, without, run = serve(), serve(profile="default"), PastedCode()
    run.grow(600, 600, 600, 600)
    run.messages[-1]["content"] += "7" * (HIGH - len(run.tokens(without)))
    assert len(run.tokens(server)) == HIGH and run.tokens(server) == run.tokens(without)

    run.messages[-1]["content"] += "7"
    whole, reply = run.tokens(without), run.send(server)
    assert reply["reprise"]["compressed"] == len(whole) - reply["usage"]["prompt_tokens"] > 0
    assert run.tokens(server, compress=False) == whole
    assert run.send(server, compress=False)["reprise"]["compressed"] == 0


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_three_times_the_context_runs_to_its_end(serve, architecture):
    server, run = serve(architecture=architecture), PastedCode()
    run.turn(server, 200)
    epochs = removed = 0
    for _ in range(20):
        report = run.turn(server, 600)
        if report["compressed"] == removed:
            assert report["miss"] is None and report["replayed"] > 0
            assert report["read"] <= len(run.messages[-2]["content"].encode()) + 30
            assert report["length"] <= HIGH
        else:
            assert report["miss"]["reason"] == "compressed", report
            assert report["length"] <= LOW + 200
            epochs += 1
        removed = report["compressed"]
    assert len(run.tokens(server, compress=False)) >= 3 * CONTEXT and 4 <= epochs <= 7
    prompt = run.prompt(server)
    assert all(run.messages[index]["content"] in prompt for index in (0, 1, -2))
    assert re.search(r"\[… \d+ messages dropped", prompt)


def test_cuts_hold_after_a_restart_and_on_a_replica(serve):
    saving = {"cache.persist_every": "0s"}
    first, replica, run = serve(saving), serve(saving, keep=0.2), PastedCode()
    while not run.turn(first, 600)["compressed"]:
        pass
    run.add(10)
    tokens = run.tokens(first)
    assert run.tokens(serve({"use.tiers": []}, keep=0.2)) != tokens
    run.messages.pop()
    first.stop()

    for server in (replica, serve(saving, keep=0.2)):
        report = run.turn(server, 10)
        assert report["miss"] is None and report["source"] == "disk" and report["read"] < 80
        assert run.tokens(server)[: len(tokens) - 60] == tokens[:-60]


def test_tools_may_change_on_either_side_of_an_epoch(serve):
    server, run = serve({"history.tools": "append"}), PastedCode()
    tools, reasons = [], []
    for turn in range(9):
        if turn % 3 == 0:
            tools.append({"type": "function", "function": {"name": f"tool_{turn}"}})
        run.add(450)
        reply = run.send(server, tools=tools)
        run.messages.append(
            {"role": "assistant", "content": reply["choices"][0]["message"]["content"]}
        )
        reasons.append((reply["reprise"]["miss"] or {}).get("reason"))
        assert all(each["function"]["name"] in run.prompt(server, tools=tools) for each in tools)
    assert set(reasons[1:]) == {None, "compressed"}, reasons


def test_a_later_question_changes_no_cut(serve):
    server, run = serve(), PastedCode()
    run.grow(100, 900, 900, 900, 500)
    before = run.prompt(server, add_generation_prompt=False)
    lost = next(
        name for name in re.findall(r"item_\d+ ", json.dumps(run.messages)) if name not in before
    )
    run.add(1, "assistant")
    run.messages.append({"role": "user", "content": f"What was {lost}?"})
    assert run.prompt(server).startswith(before)


def test_only_an_answered_and_cached_request_leaves_cuts(serve):
    server, run = serve(), PastedCode()
    run.grow(100, 900, 900, 900, 500)
    own = run.prompt(server)
    assert run.send(server, cache=False)["reprise"]["compressed"] > 0
    server.stop()
    assert run.prompt(serve(keep=0.2)) != own


def test_the_limit_applies_to_the_compressed_size(serve):
    server, run = serve(), PastedCode()
    run.grow(10 * CONTEXT)
    for reused in (False, True):
        reply = run.send(server)
        assert reply["usage"]["prompt_tokens"] < HIGH and (reply["reprise"]["read"] == 1) == reused
        assert reused or any("oversized" in warning for warning in reply["reprise"]["warnings"])

    def refusal(**fields):
        reply = server.request("POST", "/v1/chat/completions", {"messages": run.messages} | fields)
        assert reply.status == 400
        return reply.json()["error"]["message"]

    assert "prompt is too long" in refusal(compress=False)
    run.messages[0]["content"] = run.code(2 * CONTEXT)
    assert "prompt is too long" in refusal()


def test_pflash_cuts_an_oversized_message_and_no_aged_one(serve):
    server, run = serve({"use.compressor": "pflash"}, profile="default"), PastedCode()
    run.turn(server, 100)
    run.turn(server, 900)
    report = run.turn(server, 2 * CONTEXT)
    assert report["compressed"] > CONTEXT and report["miss"] is None
    run.add(600)
    assert run.send(server)["reprise"]["compressed"] == report["compressed"]
    assert run.messages[3]["content"] in run.prompt(server)


def test_aged_calls_stay_well_formed_and_tools_whole(serve):
    server, run = serve(drop_turns=False), PastedCode()
    function = {"name": "write", "description": run.code(600), "parameters": {"type": "object"}}
    run.add(50)
    for _ in range(3):
        arguments = json.dumps({"path": "a.c", "text": '"\\' + run.code(900), "mode": 420})
        call = {
            "id": "c",
            "type": "function",
            "function": {"name": "write", "arguments": arguments},
        }
        run.messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        run.messages.append({"role": "tool", "tool_call_id": "c", "content": []})
    prompt = run.prompt(server, tools=[{"type": "function", "function": function}])
    calls = [json.loads(each) for each in re.findall(r'<tool_call>\n({"name": "write.*)\n', prompt)]
    assert [MARK in call["arguments"].pop("text") for call in calls][::2] == [True, False]
    assert calls == [{"name": "write", "arguments": {"path": "a.c", "mode": 420}}] * 3
    assert json.dumps(function, ensure_ascii=False) in prompt


def test_every_protocol_compresses_and_can_opt_out(serve):
    server = serve()
    for protocol in CLIENTS:
        client = protocol(server)
        client.add("user", PastedCode().code(2 * CONTEXT))
        body = plain(client.body(max_tokens=16))
        assert server.post(client.path, **body)["reprise"]["compressed"] > CONTEXT
        assert server.request("POST", client.path, body | {"compress": False}).status == 400


def test_options_of_the_other_scorer_are_not_ignored_in_silence(serve):
    assert 'no effect unless scorer = "attention"' in serve(residency="persistent").log()


def test_marks_may_be_tokens(serve):
    server, run = serve(high_water=2000, low_water=1200), PastedCode()
    run.grow(100, 900, 700, 200)
    assert len(run.tokens(server)) <= 1200 and 2000 < len(run.tokens(server, compress=False)) < HIGH


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        ("plugin.flowkv.high_water=lots", "a share of the context"),
        ("plugin.flowkv.high_water=120%", "a share of the context"),
        ("plugin.flowkv.high_water=99999", "raise model.context"),
        ("plugin.flowkv.low_water=90%", "low_water below high_water"),
        ("use.compressor=lru", "flowkv, pflash"),
    ],
)
def test_a_setting_that_cannot_hold_stops_the_start(model_of, tmp_path, setting, why):
    flags = ["--port=0", "--profile=flowkv", f"--set={setting}"]
    result = run_program(tmp_path, "serve", model_of("llama"), *flags)
    assert result.returncode != 0 and why in result.stderr, result.stderr
