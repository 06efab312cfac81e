"""history.render through the server, with a template that rewrites earlier turns."""

import json

import pytest

from support import tiny_models
from support.conversations import call, result, say

# It opens a think block for the reply, and shows none before the last question.
FORGETFUL = r"""
{%- set ns = namespace(question=0) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set ns.question = loop.index0 %}{% endif %}
{%- endfor %}
{%- for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}
  {%- if m.role == 'assistant' and loop.index0 > ns.question %}
    {{- '<think>\n' + m.reasoning_content | default('') + '\n</think>\n\n' }}
  {%- endif %}
  {{- m.content | trim }}{{ m.tool_calls | tojson if m.tool_calls else '' }}{{ '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n<think>\n' }}{% endif %}"""
ASK = say("user", "What is the weather in the north today?")
MORE = say("user", "And the rain?")


@pytest.fixture(scope="module", params=["llama", "qwen35"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forgetful")
    return tiny_models.write_folder(folder, request.param, context=2048, chat_template=FORGETFUL)


def chat(server, messages, **fields):
    """A random model's reply: broken characters, in tokens that the tokenizer would not choose."""
    fields = {"max_tokens": 24, "ignore_eos": True, "seed": len(messages)} | fields
    reply = server.post("/v1/chat/completions", messages=messages, **fields)
    return reply | {"echo": say("assistant", reply["choices"][0]["message"]["content"])}


def prompt(server, messages):
    return server.post("/apply-template", messages=messages)["prompt"]


def is_replayed(server, messages):
    return prompt(server, messages).count("<think>") > 1


def test_echoed_replies_are_never_read_again_even_after_a_restart(start, model, tmp_path):
    settings = {"plugin.disk.path": str(tmp_path)}
    messages, served = [ASK], 1
    for _ in range(2):
        server = start(settings, model)
        for _ in range(3):
            reply = chat(server, messages)
            assert reply["reprise"]["reused"] >= served - 1
            assert reply["reprise"]["replayed"] == 24 * (len(messages) // 2)
            served = reply["usage"]["total_tokens"]
            messages += [reply["echo"], MORE]
        assert server.stop() == 0


@pytest.mark.parametrize("mode", ["append", "template"])
def test_a_question_after_tool_rounds_from_elsewhere(start, model, mode):
    server = start({"history.render": mode}, model)
    messages = [ASK]
    for number in range(3):
        made = call(f"call{number}", "read", {"name": number})
        messages += [say("assistant", "", tool_calls=[made], reasoning_content="Hm.")]
        messages += [result(made, "the text")]
        last = chat(server, messages)
    header = server.post("/tokenize", content="<|im_start|>assistant\n<think>\n")["tokens"]
    messages += [say("assistant", "It is raining."), MORE]
    assert prompt(server, messages).count("Hm.") == (3 if mode == "append" else 0)
    reused = chat(server, messages)["reprise"]["reused"]
    assert (reused >= last["usage"]["prompt_tokens"] - len(header)) == (mode == "append")


def test_only_a_cached_reply_leaves_a_record(start, model):
    server = start({}, model)
    echo = chat(server, [ASK], cache=False)["echo"]
    assert not is_replayed(server, [ASK, echo, MORE])
    assert chat(server, [ASK])["echo"] == echo
    assert is_replayed(server, [ASK, echo, MORE])

    newest = [MORE, say("assistant", "No.", reasoning_content="Hm.")]
    assert "Hm." in prompt(server, newest)
    server.post("/tokenize", messages=newest)
    assert "Hm." not in prompt(server, [*newest, ASK])


def test_a_streamed_reply_that_met_a_stop_string_is_replayed(start, model):
    server = start({}, model)
    off = {"reasoning_effort": "none"}
    text = chat(server, [ASK], max_tokens=100, cache=False, **off)["echo"]["content"]
    stop = text[40:44]
    body = {"messages": [ASK], "seed": 1, "ignore_eos": True, "stream": True, "stop": stop} | off
    lines = server.request("POST", "/v1/chat/completions", body).body.split(b"\n")
    events = [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]
    said = "".join(c["delta"].get("content", "") for e in events for c in e["choices"])
    assert said == text[: text.index(stop)] != ""
    messages = [ASK, say("assistant", said), MORE]
    assert chat(server, messages)["reprise"]["replayed"] > 0
    shown = prompt(server, messages)
    for control in ("<|endoftext|>", "<|im_start|>", "<|im_end|>"):
        shown = shown.replace(control, "")
    assert f"</think>\n\n{said}\nuser\n" in shown


def test_a_turn_is_kept_when_its_client_hangs_up(start, model):
    server = start({}, model)
    newest = [MORE, say("assistant", "No.", reasoning_content="Hm."), say("tool", "Done.")]
    body = {"messages": newest, "stream": True, "ignore_eos": True}
    connection = server.begin("POST", "/v1/chat/completions", body)
    response = connection.getresponse()
    response.readline()
    response.close()
    connection.close()
    server.wait_until(lambda: "Hm." in prompt(server, [*newest, say("assistant", "Yes."), ASK]))
