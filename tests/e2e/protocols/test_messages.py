"""What only Anthropic's Messages API has."""

import pytest

from support.clients import Messages, opening, tool
from support.tool_templates import think

HELLO = [{"role": "user", "content": "Hello"}]
COUNT = "/v1/messages/count_tokens"


def text(words):
    return {"type": "text", "text": words, "cache_control": {"type": "ephemeral"}}


def test_count_tokens_is_the_sum_of_the_three_inputs(server):
    client = Messages(server, [tool("read")], "Count me.")
    client.ask("One")
    client.add("user", "Two")
    body = client.body()
    del body["max_tokens"]
    count = client.api.messages.count_tokens(**body).input_tokens
    turn = client.ask()
    assert turn.prompt_tokens == count and 0 < turn.cached_tokens < count
    assert (
        server.post(COUNT, messages=[{"role": "user", "content": "1" * 20000}])["input_tokens"]
        > 20000
    )


def test_blocks_give_the_prompt_of_the_same_chat_request(server):
    use = {"type": "tool_use", "id": "c", "name": "read", "input": {"a": 1}}
    found = [text("x"), {"type": "tool_reference", "tool_name": "read"}]
    result = {"type": "tool_result", "tool_use_id": "c", "content": found, "is_error": True}
    paper = {
        "type": "document",
        "source": {"type": "text", "media_type": "text/plain", "data": "d"},
    }
    blocks = [
        {"role": "user", "content": [text("Hi"), paper]},
        {"role": "assistant", "content": [text("So"), use]},
        {"role": "user", "content": [result, text("More")]},
    ]
    call = {"id": "c", "function": {"name": "read", "arguments": '{"a": 1}'}}
    chat = [
        {"role": "system", "content": "a\nb"},
        {"role": "user", "content": "Hi\nd"},
        {"role": "assistant", "content": "So", "tool_calls": [call]},
        {"role": "tool", "content": "Error: x\nThe tool read can now be called."},
        {"role": "user", "content": "More"},
    ]
    first = server.post("/v1/chat/completions", messages=chat, reasoning_effort="none")
    second = server.post(
        Messages.path + "?beta=true", system=[text("a"), text("b")], messages=blocks
    )
    assert second["usage"]["cache_read_input_tokens"] == first["usage"]["prompt_tokens"] - 1
    assert (second["usage"]["input_tokens"], second["reprise"]["warnings"]) == (1, [])


def test_a_deferred_tool_does_not_break_the_opening_of_a_new_conversation(server):
    tools = [{"name": "first"}, {"name": "long", "description": opening()}]
    server.post(Messages.path, messages=HELLO, tools=tools)
    tools.insert(1, {"name": "found", "defer_loading": True})
    assert server.post(Messages.path, messages=HELLO, tools=tools)["usage"]["input_tokens"] < 150


def test_thinking_is_off_unless_asked_for(server, script):
    script.say(think("Hm.") + "Yes.")
    assert [b["type"] for b in server.post(Messages.path, messages=HELLO)["content"]] == ["text"]
    reply = server.post(Messages.path, messages=HELLO, thinking={"type": "adaptive"})
    assert [block["type"] for block in reply["content"]] == ["thinking", "text"]


def test_stop_reasons(server, script):
    script.say("1234567890" * 9)
    reply = server.post(Messages.path, messages=HELLO, stop_sequences=["x", "45"])
    assert (reply["stop_reason"], reply["stop_sequence"]) == ("stop_sequence", "45")
    assert reply["content"] == [{"type": "text", "text": "123"}]
    nearly_full = [{"role": "user", "content": "1" * 16300}]
    reply = server.post(Messages.path, messages=nearly_full, max_tokens=32000)
    assert reply["stop_reason"] == "model_context_window_exceeded"
    assert "max_tokens was lowered" in reply["reprise"]["warnings"][0]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"metadata": {"user_id": "u"}}, "metadata"),
        ({"context_management": {"edits": []}}, "context_management"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tools[0]"),
        ({"tools": [{"name": "a", "input_examples": [{}]}]}, "tools[].input_examples"),
        (
            {"messages": [{"role": "user", "content": [{"type": "novel", "data": 1}]}]},
            "messages[0].content[0].type",
        ),
    ],
)
def test_a_field_with_no_effect_is_named(server, fields, named):
    [warning] = server.post(Messages.path, **{"messages": HELLO} | fields)["reprise"]["warnings"]
    assert warning.startswith(f"{named} has no effect")
