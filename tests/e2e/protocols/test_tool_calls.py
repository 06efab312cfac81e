"""Tool calls and reasoning, through the official packages, in every protocol."""

import json

import pytest

from support.clients import Chat, Messages, Responses, opening, tool
from support.tool_templates import FORMATS, call, think

TEXT = {"type": "string"}
TOOLS = [tool("read", path=TEXT, lines={"type": "integer"}), tool("write", path=TEXT, text=TEXT)]
READ = ("read", {"path": "a.txt", "lines": 5})
WRITE = ("write", {"path": "b.txt", "text": 'é "😀"\n\\ <b>'})


@pytest.mark.parametrize("form", FORMATS)
def test_a_tool_loop(server, script, protocol, stream, form):
    reasoning = "" if form == "llama3" else "First I read."
    script.on("Copy it", (think(reasoning) if reasoning else "") + call(*READ, form))
    script.on("its text", call(*WRITE, form))
    script.on("written", "It is done.")
    client = protocol(server, TOOLS, opening())
    assert client.ask("Copy it", stream).said() == (reasoning, "", [READ], "calls")
    client.answer_calls("its text")
    assert client.ask(None, stream).said() == ("", "", [WRITE], "calls")
    client.answer_calls("written")
    assert client.ask(None, stream).said() == ("", "It is done.", [], "stop")
    for before, turn in zip(client.turns, client.turns[1:], strict=False):
        assert turn.cached_tokens >= before.prompt_tokens + before.reply_tokens - 1
    assert [turn.report["warnings"] for turn in client.turns] == [[], [], []]


def test_parallel_calls_after_text(server, script, protocol, stream):
    script.say(f"Both.\n{call(*READ)}\n{call(*WRITE)}")
    client = protocol(server, TOOLS, opening())
    turn = client.ask("Go", stream)
    assert turn.said() == ("", "Both.", [READ, WRITE], "calls")
    assert len(set(turn.call_ids)) == 2
    client.answer_calls("one", "two")
    assert client.ask(None, stream).report["replayed"] == turn.reply_tokens - 1


def test_chat_deltas_have_an_index_and_only_the_first_an_id(server, script):
    script.say(call(*READ) + "\n" + call(*WRITE))
    chunks = [chunk for chunk in Chat(server, TOOLS).ask("Go", True).events if chunk.choices]
    deltas = [each for chunk in chunks for each in chunk.choices[0].delta.tool_calls or []]
    for index, name in enumerate(["read", "write"]):
        first, *rest = (delta for delta in deltas if delta.index == index)
        assert first.id and (first.type, first.function.name) == ("function", name)
        assert len(rest) > 5 and not any(delta.id or delta.function.name for delta in rest)


@pytest.mark.parametrize(
    ("protocol", "kind"),
    [(Responses, "response.function_call_arguments.delta"), (Messages, "input_json")],
)
def test_arguments_are_streamed_as_they_are_written(server, script, protocol, kind):
    script.say(call(*WRITE))
    events = [
        event for event in protocol(server, TOOLS).ask("Go", True).events if event.type == kind
    ]
    pieces = [getattr(event, "partial_json", None) or event.delta for event in events]
    assert len(pieces) > 5 and json.loads("".join(pieces)) == WRITE[1]


@pytest.mark.parametrize("form", ["hermes", "xml"])
def test_a_cut_off_call_is_never_complete_and_is_taken_back(server, script, protocol, stream, form):
    reply = think("Hm.") + call(*READ, form)
    script.say(reply)
    for length in [*range(3, len(reply), 19), len(reply) - 1]:
        client = protocol(server, TOOLS, opening())
        turn = client.ask(f"Cut at {length}", stream, max_tokens=length)
        assert (turn.calls, turn.finish) == ([], "length")
        for event in turn.events:
            block = getattr(event, "content_block", None) or getattr(event, "item", None)
            if getattr(event, "type", "").endswith(("block_stop", "item.done")):
                assert block.type not in ("tool_use", "function_call")
        after = client.ask("Go on", stream, max_tokens=1)
        assert after.cached_tokens >= turn.prompt_tokens + length - 1, length


@pytest.mark.parametrize("value", ["oops", "12e4567"])
def test_a_broken_call_is_text_with_a_warning(server, script, protocol, stream, value):
    broken = f'<tool_call>\n{{"name": "read", "arguments": {{"path": {value}}}}}\n</tool_call>'
    script.say(broken)
    client = protocol(server, TOOLS, opening())
    turn = client.ask("Break it", stream)
    assert turn.said() == ("", broken, [], "stop") and turn.warns("malformed")
    assert client.ask("Again", stream).report["replayed"] == len(broken)


def test_a_call_in_the_think_block_and_prose_about_calls(server, script, protocol, stream):
    script.on("inside", f"<think>\nI read.\n{call(*READ)}")
    script.on("prose", think(f"I could write {call(*READ)} but no.") + "Use `<tool_call>` tags.")
    inside = protocol(server, TOOLS).ask("inside", stream)
    assert inside.calls == [READ] and inside.report["warnings"]
    prose = protocol(server, TOOLS).ask("prose", stream)
    assert (prose.text, prose.calls, prose.finish) == ("Use `<tool_call>` tags.", [], "stop")


def test_reasoning_tokens_are_counted(server, script):
    script.say(think("12345") + "Yes.")
    expected = len("<think>\n12345\n</think>")
    usage = server.post(Chat.path, messages=[{"role": "user", "content": "Hi"}])["usage"]
    assert usage["completion_tokens_details"]["reasoning_tokens"] == expected
    usage = server.post(Responses.path, input="Hi")["usage"]
    assert usage["output_tokens_details"]["reasoning_tokens"] == expected


def test_logprobs_cover_markers_too_whole_and_streamed(server, script):
    reply = think("Hm.") + call(*READ)
    script.say(reply)
    body = Chat(server, TOOLS).body() | {"messages": [{"role": "user", "content": "Hi"}]}
    whole = server.client.chat.completions.create(**body, logprobs=True)
    chunks = server.client.chat.completions.create(**body, logprobs=True, stream=True)
    for parts in ([whole], chunks):
        scores = [part.choices[0].logprobs for part in parts]
        assert "".join(s.token for each in scores if each for s in each.content) == reply
