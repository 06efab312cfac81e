"""With history.render = "template", a turn that the template rewrites is read while idle."""

import pytest

from support.clients import Chat, tool
from support.tool_templates import call, think

ANSWER = "1234567890" * 30
TEMPLATE = {"history.render": "template", "server.slots": 1}

pytestmark = pytest.mark.parametrize("architecture", ["llama", "qwen35"])


def test_the_next_turn_reads_only_its_tail(start_scripted, architecture, protocol):
    server, script = start_scripted(TEMPLATE, architecture=architecture)
    script.say(think("Hm.") + ANSWER)
    client = protocol(server)
    client.ask("First")
    for number in (1, 2):
        server.wait_until(lambda count=number: server.log().count("read-ahead: read") == count)
        turn = client.ask("Next")
        assert turn.report["read"] < 30 and turn.report["miss"] is None, turn.report


def test_the_choices_of_a_turn_are_read_ahead_too(start_scripted, architecture):
    server, script = start_scripted(TEMPLATE | {"server.slots": 2}, architecture=architecture)
    script.say(think("Hm.") + ANSWER)
    messages = [{"role": "user", "content": "First"}]
    choices = server.post(Chat.path, messages=messages, n=3)["choices"]
    server.wait_for_log("read-ahead: read")
    messages += [choices[1]["message"], {"role": "user", "content": "Next"}]
    assert server.post(Chat.path, messages=messages)["reprise"]["read"] < 30


def test_a_call_is_read_ahead_as_the_template_spells_it(start_scripted, architecture):
    server, script = start_scripted(TEMPLATE, architecture=architecture)
    script.say(think("Hm.") + call("f", {"text": ANSWER}).replace(": ", ":"))
    client = Chat(server, [tool("f")])
    client.ask("First")
    client.answer_calls("Result")
    server.wait_for_log("read-ahead: read")
    assert client.ask().report["read"] < 30


def test_nothing_is_read_ahead_of_a_request_that_is_not_kept(start_scripted, architecture):
    server, script = start_scripted(TEMPLATE, architecture=architecture)
    script.say(think("Hm.") + ANSWER)
    server.post(Chat.path, messages=[{"role": "user", "content": "Secret"}], cache=False)
    Chat(server).ask("Open")
    server.wait_for_log("read-ahead: read")
    assert server.log().count("read-ahead: read") == 1


def test_a_real_request_is_not_held_up(start_scripted, architecture):
    server, script = start_scripted(TEMPLATE, architecture=architecture)
    client = Chat(server)
    # The template drops this reasoning, from elsewhere, once a question follows the reply.
    client.history = [
        {"role": "user", "content": "Begin"},
        {"role": "assistant", "content": "", "reasoning_content": "Hm."},
        {"role": "tool", "content": "1" * 8000},
    ]
    script.pace(10)
    client.ask()
    urgent = {"messages": [{"role": "user", "content": "Urgent"}], "stream": True}
    with script.stalled():
        server.wait_until(script.is_stalled)
        connection = server.begin("POST", Chat.path, urgent)
        response = connection.getresponse()
    assert response.read().endswith(b"data: [DONE]\n\n")
    connection.close()
    assert "then made way" in server.log()
    assert server.health()["cache"]["read"] < 12000
    assert client.ask("Next").report["read"] > 4000
