"""A stream is never silent for long, in the form that its clients count."""

import concurrent.futures
import itertools
import time

import pytest

from support.clients import Chat, Messages, Responses, plain, tool
from support.tool_templates import call

BEATS = {Chat: b": heartbeat", Responses: b"event: response.in_progress", Messages: b"event: ping"}


@pytest.fixture
def beating(start_scripted):
    return start_scripted({"server.heartbeat": "10ms", "server.slots": 1})


def open_stream(server, client):
    client.add("user", "Hello")
    connection = server.begin("POST", client.path, plain(client.body()) | {"stream": True})
    return connection, connection.getresponse()


def await_lines(response, start, count):
    found = list(itertools.islice((line for line in response if line.startswith(start)), count))
    assert len(found) == count


def test_while_a_step_stalls_and_while_queued(beating):
    server, script = beating
    with script.stalled():
        streams = [open_stream(server, protocol(server)) for protocol in [Chat, *BEATS]]
        server.wait_until(script.is_stalled)
        for (_, response), beat in zip(streams, [BEATS[Chat], *BEATS.values()], strict=True):
            await_lines(response, beat, 20)
    for connection, response in streams:
        assert b'"reprise":{' in response.read()
        connection.close()


def test_while_the_parser_holds_text_back(beating, protocol):
    server, script = beating
    # Each token comes sooner than a heartbeat is due, and gives nothing to send.
    script.say("<tool_call>" + " " * 100 + call("f", {}).removeprefix("<tool_call>"))
    script.pace(2)
    connection, response = open_stream(server, protocol(server, [tool("f")]))
    before_the_call = response.read().split(b'"name":"f"')[1 if protocol is Responses else 0]
    connection.close()
    assert before_the_call.count(BEATS[protocol]) >= 4


@pytest.mark.parametrize(("reasoning", "delta"), [(None, "thinking_delta"), (False, "text_delta")])
def test_a_long_wait_for_a_message_has_empty_deltas(beating, reasoning, delta):
    server, script = beating
    client = Messages(server)
    client.add("user", "Hello")
    with script.stalled():
        source = client.api.messages.stream(**client.body(reasoning=reasoning)).__enter__()
        deltas = (event.delta.type for event in source if event.type == "content_block_delta")
        assert list(itertools.islice(deltas, 3)) == [delta] * 3
    assert source.get_final_text() == "OK"


def test_the_official_packages_pass_over_heartbeats(beating, protocol):
    server, script = beating
    script.say(call("f", {"a": "12345"}))
    client = protocol(server, [tool("f")])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with script.stalled():
            first = pool.submit(client.ask, "Hello", True)
            server.wait_until(script.is_stalled)
            time.sleep(0.3)
        assert first.result().said() == ("", "", [("f", {"a": "12345"})], "calls")
    client.answer_calls("x")
    assert client.ask().report["replayed"] == first.result().reply_tokens - 1


def test_a_client_that_leaves_in_a_long_read_frees_its_place(beating, protocol):
    server, script = beating
    script.pace(20)
    with script.stalled():
        connection, response = open_stream(server, protocol(server, system="1" * 16000))
        server.wait_until(script.is_stalled)
        response.close()
        connection.close()
    assert Chat(server).ask("Next").text == "OK"
    assert server.health()["cache"]["read"] < 8000
