"""What real clients do to a conversation costs no re-read. Every test counts `read`."""

import json

import pytest

from support.clients import Chat, Messages, opening, tool
from support.tool_templates import call, think

TEXT = {"type": "string"}
FLAG = {"type": "boolean", "default": False}
EDIT = tool("edit", path=TEXT, text=TEXT, line={"type": "integer"}, everywhere=FLAG)
ARGUMENTS = {"path": "é.txt", "text": "the rain", "line": "5"}
# What the template puts around a new message, and before the reply.
GLUE = 45

pytestmark = pytest.mark.parametrize("architecture", ["llama", "qwen35"])


def assert_warm(client, new_text):
    before, turn = client.turns[-2:]
    assert turn.cached_tokens >= before.prompt_tokens + before.reply_tokens - 1, turn.report
    assert turn.report["read"] <= len(new_text) + GLUE, turn.report


def respell(client, arguments):
    """Changes the call in the last reply, as the client holds it."""
    last = client.history[-1]
    if isinstance(client, Messages):
        last["content"][-1]["input"] = arguments
    else:
        holder = last["tool_calls"][0]["function"] if isinstance(client, Chat) else last
        holder["arguments"] = json.dumps(arguments, indent=1)


def drop_reasoning(client):
    last = client.history[-1]
    if isinstance(client, Chat):
        del last["reasoning_content"]
    elif isinstance(client, Messages):
        del last["content"][0]
    else:
        del client.history[-2]


def after_a_call(server, script, protocol):
    script.on("Edit", think("The tool reads the text.") + call("edit", ARGUMENTS))
    script.on("done", "It is.")
    client = protocol(server, [EDIT], opening())
    client.ask("Edit")
    return client


RESPELLED = {"everywhere": False, "line": 5, "text": "the rain", "path": "é.txt"}


def test_a_respelled_call_without_its_reasoning(server, script, protocol):
    client = after_a_call(server, script, protocol)
    respell(client, RESPELLED)
    drop_reasoning(client)
    client.answer_calls("done")
    assert client.ask().report["replayed"] == client.turns[0].reply_tokens - 1
    assert_warm(client, "done")


@pytest.mark.parametrize("arguments", ['{"path": "a"}', '{"path": oops}'])
def test_text_on_both_sides_of_a_call(server, script, protocol, stream, arguments):
    middle = f'<tool_call>\n{{"name": "edit", "arguments": {arguments}}}\n</tool_call>'
    script.on("Edit", f"{think('First the tool.')}Before.\n{middle}\nAfter.")
    script.on("done", "It is.")
    client = protocol(server, [EDIT], opening())
    if client.ask("Edit", stream).calls:
        client.answer_calls("done")
        client.ask()
    else:
        client.ask("done")
    assert_warm(client, "done")


def test_an_edit_wins_and_costs_only_that_reply(server, script, protocol):
    client = after_a_call(server, script, protocol)
    respell(client, ARGUMENTS | {"text": "an edit"})
    script.on("an edit", "I see the edit.")
    client.answer_calls("x")
    turn = client.ask()
    assert (turn.text, turn.report["replayed"]) == ("I see the edit.", 0)
    assert turn.cached_tokens >= client.turns[0].prompt_tokens - len("<|assistant\n")


@pytest.mark.parametrize("crash", [False, True])
def test_an_echo_and_a_shorter_tool_list_after_a_restart(
    start_scripted, tmp_path, architecture, crash
):
    pages = tmp_path / "pages"
    settings = {"plugin.disk.path": str(pages), "cache.persist_every": "0s"}
    server, script = start_scripted(settings, architecture=architecture)
    client = after_a_call(server, script, Messages)
    respell(client, RESPELLED)
    client.answer_calls("done")
    client.tools = []
    if crash:
        server.kill()
    else:
        server.stop()
    client.connect(start_scripted(settings, architecture=architecture)[0])
    assert client.ask().report["source"] == "disk"
    assert (
        client.turns[1].cached_tokens
        >= client.turns[0].prompt_tokens + client.turns[0].reply_tokens - 1
    )


def test_system_messages_after_each_result_then_a_question(server, script, protocol):
    """The template forbids the former, and drops reasoning at the latter."""
    script.say(think("Hm.") + call("edit", {"path": "a"}))
    client = protocol(server, [EDIT], opening())
    client.ask("Begin")
    for round_number in range(20 if protocol is Messages else 3):
        client.answer_calls("x")
        client.add("system", f"Note {round_number}.")
        client.ask()
        assert_warm(client, "x Note 10." + " " * 50)
    client.answer_calls("x")
    script.on("Last note", "It stands after the question.")
    script.on("A question", "The note was moved.")
    client.add("user", "A question")
    client.add("system", "Last note")
    assert client.ask().text == "It stands after the question."
    assert_warm(client, "x A question Last note" + " " * 50)


def test_a_billing_line_that_changes(server):
    line = "x-anthropic-billing-header: cc_version=2.1.{0}; cc_entrypoint=cli; cch={0};"
    rest = {"type": "text", "text": opening()}
    client = Messages(server)
    for number in (11111, 22222):
        client.system = [{"type": "text", "text": line.format(number)}, rest]
        turn = client.ask("Go")
    assert_warm(client, "Go")
    assert turn.warns("billing")
    assert client.ask(line.format(3)).report["read"] > len(line) / 2


@pytest.mark.parametrize("change", ["added", "removed"])
def test_a_tool_that_comes_or_goes_costs_one_explained_miss(server, protocol, change):
    client = protocol(server, [EDIT, tool("zoom")], opening())
    client.ask("One")
    client.tools = [EDIT, tool("fetch"), tool("zoom")] if change == "added" else [EDIT]
    assert client.ask("Two").report["miss"]["reason"] == "tools_changed"
    client.ask("Three")
    assert_warm(client, "Three")


def test_on_request_a_tool_is_told_of_in_place(start_scripted, architecture, protocol):
    server, script = start_scripted({"history.tools": "append"}, architecture=architecture)
    client = protocol(server, [EDIT, tool("zoom")], opening())
    client.ask("One")
    added = tool("fetch", url=TEXT)
    client.tools = [EDIT, added, tool("zoom")]
    script.on("The tool fetch.", call("fetch", {"url": "u"}))
    script.on("done", "It is.")
    turn = client.ask("Two")
    assert turn.calls == [("fetch", {"url": "u"})] and turn.warns("fetch")
    assert_warm(client, "Two" + json.dumps(added) + " " * 250)
    client.answer_calls("done")
    client.ask()
    assert_warm(client, "done")


def test_all_tools_are_dropped_to_compact(server, script, protocol):
    client = after_a_call(server, script, protocol)
    client.answer_calls("done")
    client.tools = []
    script.on("Sum up", call("edit", ARGUMENTS))
    turn = client.ask("Sum up")
    assert turn.calls == [] and turn.warns("edit")
    assert_warm(client, "done Sum up" + " " * 150)


def test_tool_schemas_in_another_key_order(server, protocol):
    client = protocol(server, [EDIT], opening())
    client.ask("One")
    client.tools = [json.loads(json.dumps(EDIT, sort_keys=True))]
    client.ask("Two")
    assert_warm(client, "Two")


def test_side_requests_between_turns_with_one_slot(start_scripted, architecture):
    server, _ = start_scripted({"server.slots": 1}, architecture=architecture)
    client = Chat(server, system=opening())
    client.ask("One")
    for task in ("Title", "Tags", "Follow-ups"):
        Chat(server).ask(task)
    client.ask("Two")
    assert_warm(client, "Two")
