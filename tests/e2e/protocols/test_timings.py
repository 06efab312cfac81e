"""The `timings` of a reply. These relations hold on a machine of any speed."""

import json
import math
import time

import pytest

from support.clients import Chat

TIMES = ("load_ms", "queue_ms", "restore_ms", "prompt_ms", "predicted_ms")
RAW = "/v1/completions"


def check(report, written):
    it = report["timings"]
    # JSON has null in place of what is not finite.
    assert all(value is not None and 0 <= value < math.inf for value in it.values())
    counts = (it["cache_n"], it["prompt_n"], it["predicted_n"])
    assert counts == (report["reused"], report["read"], written)
    for name, tokens in (("prompt", report["read"]), ("predicted", max(written - 1, 0))):
        ms = it[f"{name}_ms"]
        rate = 1000 * tokens / ms if tokens else 0
        assert it[f"{name}_per_second"] == pytest.approx(rate, abs=0.001)
    return it


def test_timings_agree_with_the_usage_and_fit_in_the_clients_wait(server, script, protocol, stream):
    script.say("12345")
    script.pace(2)
    client = protocol(server)
    for text in ("One", "Two"):
        start = time.monotonic()
        turn = client.ask(text, stream)
        waited = 1000 * (time.monotonic() - start)
        timings = check(turn.report, turn.reply_tokens)
        assert sum(timings[key] for key in TIMES) <= waited
        # Every step sleeps for at least so long.
        assert timings["prompt_ms"] >= 2 and timings["predicted_ms"] >= 2
        assert timings["load_ms"] == 0
    assert timings["cache_n"] > 0


@pytest.mark.parametrize("most", [0, 1])
def test_a_reply_with_no_step_of_its_own_has_no_rate(server, most):
    report = server.post(RAW, prompt="Hello", max_tokens=most)["reprise"]
    assert check(report, most)["predicted_per_second"] == 0


def test_only_the_request_that_waits_for_its_model_has_a_load_time(start, tiny_model, protocol):
    settings = {f"models.{name}.source": str(tiny_model) for name in ("other", "tiny")}
    client = protocol(start(settings, None))
    turns = [client.ask("Hi", stream, max_tokens=1) for stream in (True, False)]
    assert [turn.report["timings"]["load_ms"] > 0 for turn in turns] == [True, False]


def test_waiting_for_anothers_step_is_time_in_the_queue(server, script):
    with script.stalled():
        first = server.begin("POST", RAW, {"prompt": "First", "max_tokens": 1})
        server.wait_until(script.is_stalled)
        # A stream starts once its request has been submitted.
        body = {"messages": [{"role": "user", "content": "Hi"}], "stream": True}
        second = server.begin("POST", Chat.path, body)
        events = second.getresponse()
        next(line for line in events if b'"role"' in line)
        time.sleep(0.05)
    last = [line for line in events if b'"reprise"' in line][-1]
    assert json.loads(last.removeprefix(b"data: "))["reprise"]["timings"]["queue_ms"] >= 50
    assert json.load(first.getresponse())["reprise"]["timings"]["prompt_ms"] >= 50
    first.close()
    second.close()
