"""Each protocol's errors, in the shape that its clients act on."""

import json
import re

import anthropic
import openai
import pytest

from support.clients import Chat, Messages, Responses, plain, tool
from support.tool_templates import call

CONTEXT = 16384


def overflow_message(server, client, stream):
    reply = server.request("POST", client.path, plain(client.body()) | {"stream": stream})
    if isinstance(client, Responses) and stream:
        events = [json.loads(data) for data in re.findall(rb"data: (.*)", reply.body)]
        assert reply.status == 200
        assert (events[0]["type"], events[-1]["type"]) == ("response.created", "response.failed")
        error = events[-1]["response"]["error"]
    else:
        assert reply.status == 400
        error = reply.json()["error"]
        assert error["type"] == "invalid_request_error"
    if isinstance(client, Messages):
        assert reply.json()["type"] == "error"
    else:
        assert error["code"] == "context_length_exceeded"
    return error["message"]


def test_one_token_too_many_overflows_and_leaves_the_cache(server, protocol, stream):
    glue = protocol(server).ask("1").prompt_tokens - 1
    client = protocol(server)
    first = client.ask("Overflow " + protocol.path)
    too_long = protocol(server)
    too_long.add("user", "1" * (CONTEXT - glue + 1))
    message = overflow_message(server, too_long, stream)
    assert message.startswith(f"prompt is too long: {CONTEXT + 1} tokens > {CONTEXT} maximum")
    assert client.ask("More").cached_tokens >= first.prompt_tokens


def test_a_huge_prompt_is_refused_from_its_start(server, protocol):
    client = protocol(server)
    client.add("user", "1" * 1_000_000)
    message = overflow_message(server, client, False)
    assert message.startswith(f"prompt is too long: 1000000 tokens > {CONTEXT} maximum (estimated")


IMAGE = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}


@pytest.mark.parametrize(
    ("protocol", "part"),
    [
        (Chat, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}),
        (Responses, {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}),
        (Messages, IMAGE),
        (Messages, {"type": "document", "source": {"type": "base64", "data": ""}}),
    ],
)
def test_a_picture_is_refused(server, protocol, part):
    client = protocol(server)
    client.add("user", [part])
    with pytest.raises(protocol.error, match=r"content\[0\].* only text"):
        client.ask()


def test_a_failing_backend_is_an_error_of_the_protocol(server, script, protocol, stream):
    client = protocol(server)
    client.add("user", "Fail")
    with script.failing():
        reply = server.request("POST", client.path, plain(client.body()) | {"stream": stream})
    assert reply.status == (200 if stream else 500)
    last = json.loads(reply.body.split(b"data: ")[-1])
    error = last.get("response", last)["error"]
    assert "the script says to fail" in error["message"]
    assert (error.get("type") or error["code"]) == (
        "api_error" if protocol is Messages else "server_error"
    )


def test_the_key_is_asked_for_in_each_protocols_words(start_scripted):
    server, _ = start_scripted({"server.api_key": "secret"})
    with pytest.raises(anthropic.AuthenticationError) as refusal:
        Messages(server).ask("Hi")
    assert refusal.value.body["error"]["type"] == "authentication_error"
    with pytest.raises(openai.AuthenticationError):
        Responses(server).ask("Hi")
    client = Messages(server)
    client.api = client.api.with_options(api_key="secret")
    assert client.ask("Hi").text == "OK"


def variations(value):
    """`value` with one part at a time replaced by some other kinds of JSON value."""
    yield from (None, -1, "", [None], {})
    if isinstance(value, dict):
        yield from (value | {key: other} for key in value for other in variations(value[key]))
    if isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], other, *value[at + 1 :]] for other in variations(item))


@pytest.mark.parametrize("protocol", [Responses, Messages])
def test_no_value_in_any_place_is_a_server_error(server, script, protocol):
    script.say("<think>a</think>b" + call("f", {}))
    client = protocol(server, [tool("f")], "s")
    client.ask("Hi")
    client.answer_calls("r")
    request = plain(client.body(max_tokens=1, parallel=True, reasoning=5))
    bodies = (json.dumps(body).encode() for body in variations(request))
    assert {server.request("POST", client.path, body).status for body in bodies} == {200, 400}


def test_the_model_is_listed_and_found_for_every_client(server):
    for client in (Chat(server), Messages(server)):
        assert [model.id for model in client.api.models.list()] == ["tiny"]
        assert client.api.models.retrieve("tiny").context_length == CONTEXT
        with pytest.raises((openai.NotFoundError, anthropic.NotFoundError), match="use .*tiny"):
            client.api.models.retrieve("an/other")
    assert server.request("GET", "/v1/models/%74iny").json()["id"] == "tiny"
    assert server.request("GET", "/v1/models?client_version=1").json()["models"] == []
