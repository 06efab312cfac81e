"""What a request asks of its reply holds, in every protocol, though the model wants otherwise."""

import json

import pytest

from support.clients import Chat, Messages, Responses, plain, tool
from support.tool_templates import call, think

TOOLS = [tool("read", path={"type": "string"}), tool("pick", colour={"enum": ["red"]})]
READ = ("read", {"path": "a"})


def test_tool_choice_none_keeps_the_prompt_and_allows_no_call(server, script, protocol):
    script.say(call(*READ))
    free = protocol(server, TOOLS).ask("Choose")
    bound = protocol(server, TOOLS).ask("Choose", choice="none")
    assert (free.calls, bound.calls, bound.finish) == ([READ], [], "stop")
    assert bound.prompt_tokens == free.prompt_tokens


@pytest.mark.parametrize("form", ["hermes", "xml", "llama3"])
def test_a_forced_call(server, script, protocol, stream, form):
    script.say("" if form == "llama3" else think("No call."))
    assert protocol(server, TOOLS).ask("Hi", stream).finish == "stop"
    named = protocol(server, TOOLS).ask("Hi", stream, choice="pick", max_tokens=300)
    assert named.calls == [("pick", {"colour": "red"})]
    assert (
        protocol(server, TOOLS[1:]).ask("Hi", stream, choice="required", max_tokens=300).calls
        == named.calls
    )


def test_a_choice_that_no_tool_can_meet_is_refused(server, protocol):
    for tools, choice in (([], "required"), (TOOLS, "absent")):
        with pytest.raises(protocol.error, match="tool_choice"):
            protocol(server, tools).ask("Hi", choice=choice)


@pytest.mark.parametrize("protocol", [Chat, Responses])
def test_allowed_tools(server, script, protocol):
    script.say(call(*READ))
    client = protocol(server, TOOLS)
    client.add("user", "Hi")
    name = {"function": {"name": "pick"}} if protocol is Chat else {"name": "pick"}
    allowed = {"mode": "required", "tools": [{"type": "function"} | name]}
    choice = {"allowed_tools": allowed} if protocol is Chat else allowed
    reply = server.post(
        protocol.path, **client.body() | {"tool_choice": {"type": "allowed_tools"} | choice}
    )
    said = json.dumps(reply.get("choices") or reply["output"])
    assert '"name": "pick"' in said and '"name": "read"' not in said


def test_at_most_one_call(server, script, protocol):
    script.say(call(*READ) + "\n" + call(*READ))
    assert protocol(server, TOOLS).ask("Hi", parallel=True).calls == [READ, READ]
    assert protocol(server, TOOLS).ask("Hi", parallel=False).said() == ("", "", [READ], "calls")


@pytest.mark.parametrize(("strict", "colour"), [(False, "blue"), (True, "red")])
def test_a_strict_tool(server, script, protocol, strict, colour):
    script.say(call("pick", {"colour": "blue"}))
    turn = protocol(server, [tool("pick", strict, colour={"enum": ["red"]})]).ask("Hi")
    assert turn.calls == [("pick", {"colour": colour})]


def test_a_schema_for_the_answer(server, script, protocol, stream):
    script.say(think("Hm.") + "I would rather not.")
    properties = {"ok": {"const": True}, "note": {"type": "string", "format": "no-such"}}
    schema = {"type": "object", "properties": properties, "required": ["ok", "note"]}
    turn = protocol(server).ask("Hi", stream, schema=schema, max_tokens=300)
    answer = json.loads(turn.text)
    assert answer["ok"] is True and isinstance(answer["note"], str) and turn.warns("format")
    with pytest.raises(protocol.error):
        protocol(server).ask("Hi", stream, schema={"$ref": "#/absent"})


def test_any_json_object(server, script):
    script.say(think("Hm.") + "No.")
    messages = [{"role": "user", "content": "Hi"}]
    reply = server.post(
        Chat.path, messages=messages, response_format={"type": "json_object"}, max_tokens=300
    )
    assert isinstance(json.loads(reply["choices"][0]["message"]["content"]), dict)


def test_reasoning_is_switched_off_or_given_a_budget(server, script, protocol):
    script.say(think("0123456789" * 5) + "Yes.")
    free = protocol(server).ask("Think")
    assert (free.reasoning, free.text) == ("0123456789" * 5, "Yes.")
    bounded = protocol(server).ask("Think", reasoning=20)
    assert 10 <= len(bounded.reasoning) <= 20 and bounded.text.endswith("Yes.")
    off = protocol(server).ask("Think", reasoning=False)
    assert off.reasoning == "" and off.prompt_tokens > free.prompt_tokens


@pytest.mark.parametrize(("effort", "most"), [("none", 0), ("minimal", 256), ("high", 300)])
def test_an_effort_is_a_budget(server, script, effort, most):
    script.say(think("1" * 300) + "Yes.")
    messages = [{"role": "user", "content": "Hi"}]
    message = server.post(Chat.path, messages=messages, reasoning_effort=effort)["choices"][0]
    assert most - 10 <= len(message["message"].get("reasoning_content", "")) <= most


def test_a_breach_of_a_strict_schema_is_an_error(server, script, protocol, stream):
    """No mask enforces uniqueItems."""
    tags = {"type": "array", "uniqueItems": True}
    client = protocol(server, [tool("tag", True, tags=tags)])
    client.add("user", "Hi")
    answering = plain(client.body(schema=tags))
    if protocol is not Messages:
        wanted = answering.get("response_format") or answering["text"]["format"]
        wanted.get("json_schema", wanted)["strict"] = True
    for body, write in (
        (answering, json.dumps),
        (plain(client.body()), lambda v: call("tag", {"tags": v})),
    ):
        for value in ([1, 2], [1, 1]):
            script.say(write(value))
            reply = server.request("POST", client.path, body | {"stream": stream})
            failed = value == [1, 1]
            assert reply.status == (500 if failed and not stream else 200)
            assert (b"strict schema" in reply.body) == failed
            assert b"not enforced" not in reply.body


@pytest.mark.parametrize("form", ["xml"])
@pytest.mark.parametrize(
    "wishes", [{"parallel": False}, {"choice": "read"}, {"choice": "required"}]
)
def test_a_constraint_changes_no_value(server, script, protocol, form, wishes):
    arguments = {"path": '<job>\n  <parameter name="size">1</parameter>\n</job>'}
    script.say(call("read", arguments, form))
    assert protocol(server, TOOLS).ask("Hi", **wishes).calls == [("read", arguments)]
