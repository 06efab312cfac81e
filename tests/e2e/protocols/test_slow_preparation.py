"""A request that is slow to prepare holds up no other, and its stream has heartbeats meanwhile.

What must go on is awaited while the gate is closed, so a server that stalls fails by waiting.
"""

import concurrent.futures
import contextlib
import itertools
import json
import re
import signal

import anthropic
import openai
import pytest

from support.clients import CLIENTS, Chat, Messages, Responses, plain, tool
from support.gate import Gate
from support.tool_templates import call, think

BEATS = {Chat: b": heartbeat", Responses: b"event: response.in_progress", Messages: b"event: ping"}
LONG = "1" * 600
TOO_LONG = "1" * 17000
MANY = 12


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")


@pytest.fixture
def stalling(start_scripted, gate):
    return start_scripted(gate.in_compressor | {"server.heartbeat": "10ms"})


@pytest.fixture
def begin():
    """Sends a question, and leaves the reply unread."""
    with contextlib.ExitStack() as connections:

        def begin(server, protocol, text, stream=True, path=None, reply=None):
            client = protocol(server)
            client.add("user", text)
            if reply:
                client.add("assistant", reply)
                client.add("user", "More")
            body = plain(client.body()) | {"stream": stream}
            connection = server.begin("POST", path or client.path, body)
            return connections.enter_context(contextlib.closing(connection))

        yield begin


def read_beats(response, beat, count=5):
    """All lines up to so many heartbeats."""
    lines = []
    while count:
        lines.append(line := response.readline())
        assert line, lines
        count -= line.startswith(beat)
    return b"".join(lines)


def check_reports(server):
    for path in ("/metrics", "/health", "/v1/models"):
        assert server.request("GET", path).status == 200
    assert server.post("/tokenize", content="12")["tokens"]


def test_many_stalled_preparations_hold_up_nothing_else(stalling, gate, begin):
    server, script = stalling
    with gate.closed():
        protocols = list(itertools.islice(itertools.cycle(CLIENTS), MANY))
        streams = [begin(server, it, f"{index} {LONG}") for index, it in enumerate(protocols)]
        counts = [begin(server, Messages, LONG, False, "/v1/messages/count_tokens") for _ in "12"]
        server.wait_until(lambda: gate.waiting() == MANY + len(counts))
        responses = [stream.getresponse() for stream in streams]
        for protocol, response in zip(protocols, responses, strict=True):
            read_beats(response, BEATS[protocol])
        check_reports(server)
        for protocol in CLIENTS:
            client = protocol(server)
            first = client.ask(protocol.path, stream=True)
            assert client.ask("More").cached_tokens >= first.prompt_tokens
        assert gate.waiting() == MANY + len(counts)
    assert all(b'"reprise":{' in response.read() for response in responses)
    assert all(json.load(count.getresponse())["input_tokens"] > 600 for count in counts)


def test_requests_at_a_paused_tier_silence_no_stream(start_scripted, gate, begin):
    server, script = start_scripted(gate.in_tier | {"server.heartbeat": "10ms"})
    with contextlib.ExitStack() as stalls:
        stalls.enter_context(script.stalled())
        running = begin(server, Chat, "Hello").getresponse()
        server.wait_until(script.is_stalled)
        stalls.enter_context(gate.closed())
        # An earlier reply makes each of them look for its transcript.
        others = [begin(server, Chat, "Q", reply=str(index)).getresponse() for index in range(MANY)]
        server.wait_until(gate.waiting)
        for response in [*others, running]:
            read_beats(response, BEATS[Chat], 20)
        check_reports(server)
    assert all(b'"reprise":{' in response.read() for response in [*others, running])


@pytest.mark.parametrize("persist_every", ["60s", "0s"])
def test_resident_turns_go_on_at_a_paused_tier(
    persist_every, start_scripted, gate, begin, protocol
):
    server, _ = start_scripted(gate.in_tier | {"cache.persist_every": persist_every})
    client = protocol(server, [tool("f")])
    last = client.ask("Q")
    with gate.closed():
        # These wait for their transcripts, and those for their pages, in every slot.
        others = [begin(server, Chat, "R", reply=str(index)) for index in range(MANY)]
        others += [begin(server, Chat, f"{index} {LONG}") for index in range(MANY)]
        server.wait_until(lambda: server.health()["requests"]["waiting"] == MANY - 4)
        for connection in others[MANY : MANY + 2]:
            connection.close()
        for stream in (True, False):
            before, last = last, client.ask("More", stream=stream)
            assert last.cached_tokens >= before.prompt_tokens
    assert all(b'"reprise":{' in it.getresponse().read() for it in others[MANY + 2 :])


def test_replies_that_end_at_a_paused_tier_hold_up_nothing(start_scripted, gate, begin):
    settings = {"server.slots": MANY, "use.drafter": "off", "cache.persist_every": "0s"}
    server, script = start_scripted(gate.in_tier | settings)
    first = Chat(server).ask("Q")
    script.say("a" * 200 + "!")
    script.pace(5)
    responses = [begin(server, Chat, "Q", reply=first.text).getresponse() for _ in range(MANY)]
    for response in responses:
        next(line for line in response if b'"content":"a' in line)
    with gate.closed():
        for response in responses:
            next(line for line in response if b'!"' in line)
        server.wait_until(lambda: server.log().count("(end token)") == 1 + MANY)
        check_reports(server)
    assert all(b'"reprise":{' in response.read() for response in responses)


def test_the_official_packages_read_a_stream_that_began_early(stalling, gate, begin, protocol):
    server, script = stalling
    script.say(think("Hm.") + "So." + call("f", {"a": "1"}))
    client = protocol(server, [tool("f")])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with gate.closed():
            asked = pool.submit(client.ask, LONG, True)
            server.wait_until(gate.waiting)
            # The packages hide heartbeats, so a later request's show that it has had some.
            read_beats(begin(server, Chat, LONG).getresponse(), BEATS[Chat], 20)
        turn = asked.result()
    assert turn.said() == ("Hm.", "So.", [("f", {"a": "1"})], "calls")
    if protocol is Responses:
        kinds = [event.type for event in turn.events]
        assert kinds.count("response.created") == 1 and kinds.count("response.in_progress") > 1
        assert turn.events[0].response.id == turn.events[-1].response.id


def test_message_start_waits_for_the_length_of_the_prompt(stalling, gate, begin):
    server, _ = stalling
    with gate.closed():
        response = begin(server, Messages, LONG).getresponse()
        early = read_beats(response, BEATS[Messages], 20)
    assert set(re.findall(rb"event: (.*)", early)) == {b"ping"}
    events = [json.loads(data) for data in re.findall(rb"data: (.*)", response.read())]
    first, *_, last = (event for event in events if event["type"] != "ping")
    assert first["message"]["usage"]["input_tokens"] == last["reprise"]["read"] > 600


def test_a_refusal_after_the_first_heartbeat_is_the_streams_error(stalling, gate, begin, protocol):
    server, _ = stalling
    client = protocol(server)
    client.add("user", TOO_LONG)

    def ask():
        if protocol is not Responses:
            with pytest.raises((openai.APIError, anthropic.APIStatusError)) as refusal:
                client.ask(stream=True)
            assert getattr(refusal.value, "status_code", 200) == 200
            return str(refusal.value)
        reply = server.request("POST", client.path, plain(client.body()) | {"stream": True})
        events = [json.loads(data) for data in re.findall(rb"data: (.*)", reply.body)]
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        assert (events[0]["type"], events[-1]["type"]) == ("response.created", "response.failed")
        return events[-1]["response"]["error"]["message"]

    with concurrent.futures.ThreadPoolExecutor() as pool:
        with gate.closed():
            asked = pool.submit(ask)
            server.wait_until(gate.waiting)
            read_beats(begin(server, Chat, LONG).getresponse(), BEATS[Chat], 20)
        assert "prompt is too long" in asked.result()


@pytest.mark.parametrize(("stream", "heartbeat"), [(True, "1h"), (False, "10ms")])
def test_any_other_refusal_is_an_http_error(start_scripted, gate, begin, stream, heartbeat):
    server, _ = start_scripted(gate.in_compressor | {"server.heartbeat": heartbeat})
    with gate.closed():
        refused = [begin(server, protocol, TOO_LONG, stream) for protocol in (Chat, Messages)]
        server.wait_until(lambda: gate.waiting() == 2)
        if not stream:
            read_beats(begin(server, Chat, LONG).getresponse(), BEATS[Chat])
    assert [connection.getresponse().status for connection in refused] == [400, 400]


def test_a_hang_up_ends_the_preparation(stalling, gate, begin):
    server, _ = stalling
    with gate.closed():
        leaving = [begin(server, protocol, LONG, stream=False) for protocol in CLIENTS]
        leaving.append(begin(server, Chat, LONG))
        leaving.append(begin(server, Chat, LONG, False, "/apply-template"))
        server.wait_until(lambda: gate.waiting() == len(leaving))
        for connection in leaving:
            connection.close()
        server.wait_until(lambda: server.log().count("the client left") == len(leaving))
        assert gate.waiting() == 0
    assert server.health()["cache"]["read"] == 0


def test_a_shutdown_ends_a_stream_that_is_being_prepared(stalling, gate, begin):
    server, _ = stalling
    with gate.closed():
        response = begin(server, Chat, LONG).getresponse()
        server.wait_until(gate.waiting)
        assert server.stop(signal.SIGTERM) == 0
    assert json.loads(response.read().split(b"data: ")[-1])["error"]["code"] == "shutting_down"
