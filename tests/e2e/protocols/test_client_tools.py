"""Tools that are no plain functions, and items that refer to earlier ones."""

import json

import openai
import pytest

from support.clients import Chat, Messages, Responses, opening, tool
from support.tool_templates import call, think

HELLO = [{"role": "user", "content": "Hi"}]
EXIT = {"stdout": "a.txt", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
PATCH = {"type": "update_file", "path": "a.txt", "diff": "@@\n-a\n+b"}
FOUND = {"type": "function", "name": "a.txt", "parameters": {}}


def respond(server, stream, **body):
    api = Responses(server).api.responses
    if not stream:
        return api.create(model="tiny", **body)
    events = list(api.create(model="tiny", stream=True, **body))
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert done == events[-1].response.output
    return events[-1].response


@pytest.mark.parametrize(
    ("kind", "more", "key", "arguments", "result"),
    [
        ("shell", {}, "action", {"commands": ["ls"]}, {"output": [EXIT]}),
        ("local_shell", {}, "action", {"command": ["ls"]}, {"output": "a.txt"}),
        ("apply_patch", {}, "operation", PATCH, {"status": "completed", "output": "a.txt"}),
        ("tool_search", {"execution": "client"}, "arguments", {"query": "q"}, {"tools": [FOUND]}),
    ],
)
def test_responses_tools_that_the_client_runs(
    server, script, stream, kind, more, key, arguments, result
):
    script.say(call(kind, arguments))
    body = {"tools": [{"type": kind} | more], "instructions": opening()}
    first = respond(server, stream, input=HELLO, **body)
    [item] = [each.model_dump(exclude_none=True) for each in first.output]
    assert item["type"] == f"{kind}_call" and item[key].items() >= arguments.items()
    assert first.reprise["warnings"] == []

    script.on("tool\na.txt", "Seen.")
    script.on("can now be called: a.txt", call("a.txt", {}))
    output = "tool_search_output" if kind == "tool_search" else f"{kind}_call_output"
    answer = {"type": output, "call_id": item["call_id"]} | result
    second = respond(server, stream, input=[*HELLO, item, answer], **body)
    if kind != "tool_search":
        assert second.output_text == "Seen."
        assert second.reprise["reused"] >= first.usage.total_tokens - 1
        return
    third = respond(server, stream, input=[], previous_response_id=second.id, **body)
    for reply in (second, third):
        assert (reply.output[0].name, reply.reprise["warnings"]) == ("a.txt", [])


def test_additional_tools_can_be_called(server, script):
    script.say(call("a.txt", {}))
    item = {"type": "additional_tools", "role": "developer", "tools": [FOUND]}
    assert respond(server, False, input=[item, *HELLO]).output[0].name == "a.txt"


@pytest.mark.parametrize(
    ("kind", "name", "word"),
    [
        ("bash_20250124", "bash", "restart"),
        ("text_editor_20250124", "str_replace_editor", "undo_edit"),
        ("text_editor_20250728", "str_replace_based_edit_tool", "insert_text"),
        ("memory_20250818", "memory", "new_path"),
    ],
)
def test_messages_tools_that_the_client_runs(server, script, kind, name, word):
    script.on(word, call(name, {"command": "view"}))
    tools = [{"type": kind, "name": name}]
    reply = server.post(Messages.path, messages=HELLO, tools=tools, thinking={"type": "adaptive"})
    assert (reply["content"][0]["name"], reply["reprise"]["warnings"]) == (name, [])


def test_a_custom_tool_of_chat(server, script):
    script.say(call("run", {"input": 'print("é")\n'}))
    script.on("done", "Seen.")
    body = {"model": "tiny", "tools": [{"type": "custom", "custom": {"name": "run"}}]}
    api = server.client.chat.completions
    message = api.create(messages=HELLO, **body).choices[0].message
    [made] = message.tool_calls
    assert (made.type, made.custom.name, made.custom.input) == ("custom", "run", 'print("é")\n')
    deltas = [
        c.choices[0].delta.tool_calls for c in api.create(messages=HELLO, stream=True, **body)
    ]
    assert "".join(delta[0].custom["input"] for delta in deltas if delta) == made.custom.input
    result = {"role": "tool", "tool_call_id": made.id, "content": "done"}
    reply = api.create(messages=[*HELLO, message, result], **body)
    assert reply.choices[0].message.content == "Seen." and reply.reprise["replayed"] > 0


@pytest.mark.parametrize("arguments", [{"x": 1, "input": "print(1)"}, {"code": "print(1)"}])
def test_a_custom_call_streams_what_the_whole_reply_has(server, script, arguments):
    script.say(call("run", arguments))
    body = {"model": "tiny", "tools": [{"type": "custom", "custom": {"name": "run"}}]}
    api = server.client.chat.completions
    whole = api.create(messages=HELLO, **body).choices[0].message.tool_calls[0].custom.input
    deltas = [
        c.choices[0].delta.tool_calls for c in api.create(messages=HELLO, stream=True, **body)
    ]
    assert "print(1)" in whole == "".join(delta[0].custom["input"] for delta in deltas if delta)


def test_a_custom_tools_regex_is_enforced(server, script):
    script.say(call("pick", {"input": "blue"}))
    grammar = {"type": "grammar", "syntax": "regex", "definition": "b[k-m]u0"}
    tools = [{"type": "custom", "name": "pick", "format": grammar}]
    assert respond(server, False, input="Hi", tools=tools).output[-1].input == "blu0"


def test_the_older_functions_of_chat(server, script):
    script.say(call("read", {"path": "a"}))
    script.on("done", "Seen.")
    body = {"model": "tiny", "functions": [tool("read", path={"type": "string"})]}
    api = Chat(server).api.chat.completions
    choice = api.create(messages=HELLO, **body).choices[0]
    made = choice.message.function_call
    assert (choice.finish_reason, json.loads(made.arguments)) == ("function_call", {"path": "a"})
    deltas = [
        c.choices[0].delta.function_call for c in api.create(messages=HELLO, stream=True, **body)
    ]
    assert "".join(delta.arguments for delta in deltas if delta) == made.arguments
    result = {"role": "function", "name": "read", "content": "done"}
    reply = api.create(messages=[*HELLO, choice.message, result], **body)
    assert reply.choices[0].message.content == "Seen." and reply.reprise["replayed"] > 0
    assert (
        not api.create(messages=HELLO, function_call="none", **body)
        .choices[0]
        .message.function_call
    )


def test_items_are_taken_from_the_stored_responses(server, script, stream):
    script.say(think("Hm.") + "Look.\n" + call("read", {}))
    body = {"tools": [{"type": "function", "name": "read"}], "instructions": opening()}
    first = respond(server, stream, input=HELLO, **body)
    references = [{"type": "item_reference", "id": item.id} for item in first.output]
    del references[1]["type"]
    result = {"type": "function_call_output", "output": "done"}
    second = respond(server, stream, input=[*HELLO, *references, result], **body)
    assert len(references) == 3 and second.reprise["reused"] >= first.usage.total_tokens - 1

    with pytest.raises(openai.BadRequestError, match="twice"):
        respond(server, stream, input=[*HELLO, *references * 2])
    unstored = respond(server, stream, input=HELLO, store=False).output[0].id
    with pytest.raises(openai.BadRequestError, match="send the item itself"):
        respond(server, stream, input=[*HELLO, {"type": "item_reference", "id": unstored}])


def test_a_response_repeats_its_settings(server, script, stream):
    script.say(think("Hm.") + "{}")
    settings = {"instructions": "Be brief.", "metadata": {"a": "b"}, "reasoning": {"effort": "low"}}
    reply = respond(
        server, stream, input="Hi", text={"format": {"type": "json_object"}}, **settings
    )
    assert (reply.instructions, reply.metadata) == ("Be brief.", {"a": "b"})
    assert (reply.reasoning.effort, reply.text.format.type) == ("low", "json_object")


def test_anthropics_clients_get_their_own_shapes_and_an_id(server):
    for path, headers in [
        ("/v1/messages/batches", {}),
        ("/v1/models/x", {"anthropic-version": "1"}),
    ]:
        reply = server.request("GET", path, headers=headers)
        assert (reply.json()["type"], reply.json()["error"]["type"]) == ("error", "not_found_error")
    assert "type" not in server.request("GET", "/v1/models/x").json()
    api, thinking = Messages(server).api, {"type": "between_tools"}
    reply = api.messages.create(model="tiny", max_tokens=5, messages=HELLO, thinking=thinking)
    other = Chat(server).api.chat.completions.create(model="tiny", messages=HELLO)
    assert reply._request_id.startswith("req_") and other._request_id not in (
        None,
        reply._request_id,
    )
