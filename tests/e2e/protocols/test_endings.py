"""Where a reply ends: stop strings, the template's own end token, and markers that are tokens."""

import json

import pytest

from support import tiny_models, tiny_vocabulary
from support.clients import Chat, Messages, opening, plain, tool
from support.scripted import Script
from support.tool_templates import call, think

WRITE = tool("write", text={"type": "string"})


def ask_until(server, protocol, stop, stream, tools=()):
    client = protocol(server, list(tools))
    client.add("user", "Hi")
    body = client.body()
    body["stop_sequences" if protocol is Messages else "stop"] = stop
    return client._send(body, stream)


@pytest.mark.parametrize("protocol", [Chat, Messages])
@pytest.mark.parametrize("tools", [[], [WRITE]])
@pytest.mark.parametrize("stop", ["\n\n", "\n", ".\n\nAny"])
def test_a_stop_string_applies_to_the_answer_alone(server, script, protocol, stream, tools, stop):
    script.say(think("A colour.\n\nAny will do.") + "Green.\n\nAnything else?")
    turn = ask_until(server, protocol, [stop, "think"], stream, tools)
    assert turn.reasoning == "A colour.\n\nAny will do."
    assert turn.text == "Green.\n\nAnything".split(stop)[0]


@pytest.mark.parametrize("form", ["hermes", "xml"])
def test_a_stop_string_never_cuts_a_call(server, script, stream, form):
    arguments = {"text": "one\n\nEND"}
    script.say("So.\n\n" + call("write", arguments, form) + "\nEND of it")
    turn = ask_until(server, Chat, ["\n\n", "END"], stream, [WRITE])
    assert (turn.text, turn.calls) == ("So.", [("write", arguments)])


@pytest.mark.parametrize("before", ["", "So.\n"])
def test_a_stop_string_may_start_just_after_a_call(server, script, stream, before):
    made = call("write", {"text": "a"})
    script.say(f"{before}{made}\n{made}\nObservation: it worked.")
    turn = ask_until(server, Chat, ["\nObservation:", "\n<"], stream, [WRITE])
    assert (turn.text, turn.calls) == (before.strip(), [("write", {"text": "a"})] * 2)


def test_text_that_only_looked_like_a_call_meets_its_stop_string(server, script, stream):
    script.say('{"name": "write", "arguments": {"text": "STOP"}} is a call.')
    turn = ask_until(server, Chat, ["STOP"], stream, [WRITE])
    assert (turn.text, turn.calls) == ('{"name": "write", "arguments": {"text": "', [])


@pytest.mark.parametrize("form", ["hermes", "xml"])
@pytest.mark.parametrize("wish", [{"choice": "required"}, {"schema": {"type": "object"}}])
def test_a_model_that_has_made_its_calls_is_not_forced_to_make_more(start_scripted, form, wish):
    server, script = start_scripted(form=form)
    made = call("write", {"text": "a"}, form)
    for gap, rest in [("\n", ""), ("\n\n", "Done."), ("", "Done.")]:
        script.say(made + gap + made + gap + rest)
        turn = Chat(server, [WRITE]).ask("Hi", **wish)
        assert turn.said() == ("", "", [("write", {"text": "a"})] * 2, "calls")
        assert turn.report["warnings"] == []


def test_words_after_a_result_lead_to_the_answer_and_not_to_another_call(server, script):
    script.say(call("write", {"text": "a"}))
    script.on("done", think("So.") + "It is 7.")
    client = Chat(server, [WRITE])
    client.ask("Hi", schema={"enum": [7]})
    client.answer_calls("done")
    # The scripted model falls back on the start of a call before a digit.
    assert client.ask(schema={"enum": [7]}).said() == ("So.", "7", [], "stop")


def rewrite(file, change):
    document = json.loads(file.read_text())
    change(document)
    file.write_text(json.dumps(document))


def test_the_token_that_closes_the_templates_turn_ends_the_reply(start, tmp_path):
    script = Script(tmp_path / "script")
    model = script.write_model()
    other = {"eos_token_id": tiny_models.TOKEN_IDS["<|endoftext|>"], "eos_token": "<|endoftext|>"}
    for name in ("config", "generation_config", "tokenizer_config"):
        rewrite(model / f"{name}.json", lambda document: document.update(other))
    turn = Chat(start(script.settings, model)).ask("Hi", max_tokens=20)
    assert (turn.text, turn.finish, turn.reply_tokens) == ("OK", "stop", 3)


def test_markers_work_when_they_are_control_tokens(start, tmp_path, protocol):
    script = Script(tmp_path / "script")
    model = script.write_model()
    markers = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
    first = len(tiny_models.TOKENS) - 3 - len(markers)

    def replace_last_words(document):
        words = document["model"]
        words["vocab"] = {word: number for word, number in words["vocab"].items() if number < first}
        words["merges"] = [m for m in words["merges"] if {*m, "".join(m)} <= words["vocab"].keys()]
        added = [tiny_vocabulary.added_token(*each) for each in enumerate(markers, first)]
        document["added_tokens"][:0] = added

    rewrite(model / "tokenizer.json", replace_last_words)
    body = b'{"name": "write", "arguments": {}}'
    script.say([first, *b"0123456789", first + 1, *b"So.", first + 2, *body, first + 3])
    server = start(script.settings, model)
    client = protocol(server, [tool("write", True)], opening())
    turn = client.ask("Write </think>", True)
    assert turn.said() == ("0123456789", "So.", [("write", {})], "calls")
    client.answer_calls("done")
    assert client.ask().cached_tokens >= turn.prompt_tokens + turn.reply_tokens - 1
    assert protocol(server).ask("Hi", reasoning=4).reasoning == "0123"
    if protocol is Chat:
        tokens = server.post("/tokenize", **plain(client.body()))["tokens"]
        assert tokens.count(first + 1) == 2, "only the model's own are markers"
