"""Whatever a history holds, the model sees what the client meant, and the agent can go on."""

import base64
import json
import re

import pytest

from support.clients import Chat, Messages, Responses, opening, plain, tool
from support.tool_templates import FORMATS, call, template, think

READ = tool("read", path={"type": "string"})
PDF = {"type": "document", "source": {"type": "base64", "data": "JVBERi0="}}
UNREADABLE = [
    (Messages, PDF),
    (Messages, {"type": "image", "source": {"type": "base64", "data": "AAAA"}}),
    (Messages, {"type": "image", "source": {"type": "url", "url": "https://a.invalid/b.png"}}),
    (Chat, {"type": "file", "file": {"file_data": "data:application/pdf;base64,JVBERi0="}}),
    (Chat, {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}),
    (Chat, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}),
    (Responses, {"type": "input_file", "file_id": "file-1"}),
    (Responses, {"type": "input_image", "image_url": "https://a.invalid/b.png"}),
]


@pytest.mark.parametrize(("protocol", "part"), UNREADABLE)
def test_what_cannot_be_read_is_refused_only_as_the_newest_question(server, script, protocol, part):
    script.say(call("read", {"path": "a"}))
    script.on("is left out here", "I cannot read it.")
    for place in ("in the result", "after the result"):
        client = protocol(server, [READ], opening())
        client.ask("Read it")
        client.answer_calls([part] if place == "in the result" else "Read.")
        if place == "after the result":
            client.add("user", [part])
        turn = client.ask()
        assert turn.text == "I cannot read it." and turn.warns("is left out")
        assert client.ask("Go on").cached_tokens >= turn.prompt_tokens

    client = protocol(server)
    client.add("user", [part])
    with pytest.raises(protocol.error, match=r"content\[0\]"):
        client.ask()
    assert client.ask("Never mind").text == "I cannot read it."


TEXT_FILE = "data:text/plain;base64," + base64.b64encode("Crème 42".encode()).decode()
WORDS = [{"type": "text", "text": "Crème 42"}]


@pytest.mark.parametrize(
    ("protocol", "part"),
    [
        (Messages, {"type": "search_result", "source": "s", "title": "t", "content": WORDS}),
        (Messages, {"type": "document", "source": {"type": "content", "content": WORDS}}),
        (Messages, {"type": "document", "source": {"type": "content", "content": "Crème 42"}}),
        (Chat, {"type": "file", "file": {"filename": "a.txt", "file_data": TEXT_FILE}}),
        (Responses, {"type": "input_file", "filename": "a.txt", "file_data": TEXT_FILE}),
    ],
)
def test_sources_that_are_text_are_read(server, script, protocol, part):
    script.on("Crème 42", "Seen.")
    client = protocol(server)
    client.add("user", [part])
    turn = client.ask()
    assert (turn.text, turn.report["warnings"]) == ("Seen.", [])


def test_a_failed_result_says_so(server, script):
    script.say(call("read", {"path": "a"}))
    script.on("Error: gone", "Sorry.")
    client = Messages(server, [READ])
    client.ask("Read it")
    client.answer_calls("gone")
    client.history[-1]["content"][0]["status"] = "failed"
    assert client.ask().text == "Sorry."


def test_results_follow_the_order_of_their_calls(server, script, protocol):
    script.say(call("read", {"path": "north"}) + "\n" + call("read", {"path": "south"}))
    script.on("apples<|im_end|>\n<|im_start|>tool\npears", "In order.")
    client = protocol(server, [READ], opening())
    first = client.ask("Read both")
    client.answer_calls("apples", "pears")
    client.history[-2:] = client.history[:-3:-1]
    turn = client.ask()
    assert turn.text == "In order." and turn.cached_tokens >= first.prompt_tokens


@pytest.mark.parametrize(
    "labels", [({"name": "list"}, {"name": "read"}), ({"tool_call_id": "2"}, {})]
)
def test_a_result_without_an_id_finds_its_call(server, labels):
    calls = [
        {"id": number, "function": {"name": name, "arguments": "{}"}}
        for number, name in [("1", "read"), ("2", "list")]
    ]
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": calls}]
    for text, label in zip(["pears", "apples"], labels, strict=True):
        messages.append({"role": "tool", "content": text, **label})
    prompt = server.post("/apply-template", messages=messages)["prompt"]
    assert re.findall("tool\n(.*)<", prompt) == ["apples", "pears"]


@pytest.mark.parametrize("value", [{"a": 1}, [{"a": 1}], ["x"], 5])
def test_a_result_may_be_any_json(server, script, protocol, value):
    script.say(call("read", {"path": "a"}))
    script.on("tool\n" + json.dumps(value, separators=(",", ":")), "Seen.")
    client = protocol(server, [READ])
    client.ask("Read it")
    client.answer_calls(value)
    reply = server.post(protocol.path, **plain(client.body()))
    assert "Seen." in json.dumps(reply) and reply["reprise"]["warnings"] == []


@pytest.mark.parametrize(
    "switch",
    [
        {"enable_thinking": False},
        {"reasoning": {"enabled": False}},
        {"thinking": {"type": "disabled"}},
        {"include_reasoning": False},
        {"reasoning_budget": 0},
    ],
)
def test_other_servers_ways_to_do_without_reasoning(server, script, switch):
    script.say(think("12") + "Yes.")
    reply = server.post(Chat.path, messages=[{"role": "user", "content": "Hi"}], **switch)
    assert "reasoning_content" not in reply["choices"][0]["message"]
    assert reply["reprise"]["warnings"] == []


@pytest.mark.parametrize("form", FORMATS)
def test_a_call_that_cannot_be_read_never_passes_for_an_answer(start_scripted, protocol, form):
    def foreign(text):
        return re.sub('<function=|{"name": "', "[USE]", text)

    server, script = start_scripted(chat_template=foreign(template(form)))
    script.say("I could read it, or write [USE] to call.")
    script.on("Read it", "So.\n" + foreign(call("read", {"path": "a"}, form)))
    client = protocol(server, [READ])
    assert client.ask("Hello").report["warnings"] == []
    with pytest.raises(protocol.error, match="own format.*model.template"):
        client.ask("Read it")


@pytest.mark.parametrize(
    "demand",
    [
        "{% for each in tools %}{% endfor %}",
        "{% for m in messages if m.role == 'assistant' and m.reasoning_content is undefined %}"
        "{{ raise_exception('no') }}{% endfor %}",
    ],
)
def test_a_template_gets_empty_what_it_cannot_do_without(start_scripted, demand):
    server, _ = start_scripted(chat_template=demand + template())
    client = Chat(server, [], opening())
    first, second = client.ask("Hello"), client.ask("Again")
    assert second.report["warnings"] == [] and second.cached_tokens >= first.prompt_tokens


def test_first_tools_go_where_the_template_puts_them(server, protocol):
    client = protocol(server, [], opening())
    client.ask("Hello")
    client.tools = [READ]
    miss = client.ask("Now").report["miss"]
    assert miss["reason"] == "tools_changed" and "where the template puts them" in miss["detail"]
    assert client.ask("More").report["miss"] is None


@pytest.mark.parametrize("protocol", [Chat, Messages])
def test_a_last_message_is_continued(server, script, protocol, stream):
    script.say("3.")
    client = protocol(server, [READ], opening())
    client.add("user", "Count")
    client.add("assistant", "One, two,")
    body = plain(client.body()) | {"continue_final_message": True, "add_generation_prompt": False}
    if protocol is Chat:
        assert server.post("/apply-template", **body)["prompt"].endswith("</think>\n\nOne, two,")
    asked = {"extra_body": {"continue_final_message": True}} if protocol is Chat else {}
    turn = client._send(client.body() | asked, stream)
    assert turn.said() == ("", "3.", [], "stop") and turn.report["warnings"] == []


def test_a_reply_that_was_cut_off_goes_on_from_its_own_tokens(server, script):
    script.say(think("Hm.") + "the weather in the north")
    client = Messages(server, [], opening())
    first = client.ask("Where?", max_tokens=len(think("Hm.")) + 11)
    rest = client.ask()
    assert (first.text, rest.text, rest.reasoning) == ("the weather", " in the north", "")
    assert rest.report["read"] <= 2
    client.history[-2:] = [{"role": "assistant", "content": first.text + rest.text}]
    assert client.ask("Thanks").cached_tokens >= rest.prompt_tokens + rest.reply_tokens - 1


def test_so_does_one_that_was_cut_off_in_its_reasoning(server, script):
    script.say(think("the weather in the north") + "Rain.")
    client = Messages(server, [], opening())
    first, rest = client.ask("Where?", max_tokens=len("<think>\nthe weather")), client.ask()
    assert (first.reasoning, rest.reasoning, rest.text) == ("the weather", " in the north", "Rain.")
    assert rest.report["read"] <= 2 and rest.report["miss"] is None


def test_chat_opens_a_new_turn_unless_it_is_asked_to_continue(server):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "So"}]
    prompt = server.post("/apply-template", messages=messages)["prompt"]
    assert prompt.endswith("So<|im_end|>\n<|im_start|>assistant\n")
    body = {"messages": messages[:1], "continue_final_message": True}
    assert (
        server.request("POST", Chat.path, body).json()["error"]["param"] == "continue_final_message"
    )


EFFORT = (
    "{% set effort = reasoning_effort | default('xhigh') %}"
    "{% if effort not in ['low', 'medium', 'xhigh'] %}{{ raise_exception('no') }}{% endif %}"
    "{{ 'Effort: ' + effort + '.' }}"
)


def test_an_effort_reaches_the_template_in_place_of_a_budget(start_scripted):
    server, script = start_scripted(chat_template=EFFORT + template())
    for level in ("low", "medium", "xhigh"):
        script.on(f"Effort: {level}.", think("1" * 300) + level)
    hello = [{"role": "user", "content": "Hi"}]
    for sent, told in [("minimal", "low"), ("medium", "medium"), ("high", "xhigh")]:
        replies = [
            server.post(Chat.path, messages=hello, reasoning_effort=sent),
            server.post(Responses.path, input=hello, reasoning={"effort": sent}),
            server.post(Messages.path, messages=hello, output_config={"effort": sent}),
        ]
        for reply in map(json.dumps, replies):
            assert f'"{"1" * 300}"' in reply and f'"{told}"' in reply and "no effect" not in reply
