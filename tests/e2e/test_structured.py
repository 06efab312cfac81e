"""Constrained replies of models that sample, through the server and the official client."""

import json

import pytest
from jsonschema import Draft202012Validator as Validator

from support import tiny_models, tool_templates
from support.server import Server

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 1, "maxLength": 12},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "pets": {"type": "array", "items": {"enum": ["cat", "dog", None]}, "maxItems": 2},
    },
    "required": ["name", "age"],
    "additionalProperties": False,
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "person", "schema": PERSON}}
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": PERSON}}]
NAMED = {"type": "function", "function": {"name": "add"}}
QUESTION = [{"role": "user", "content": "Ann is 30 years old. Give her name and age as JSON."}]


def ask(server, messages=QUESTION, **fields):
    return server.client.chat.completions.create(
        model="any", messages=messages, **{"max_tokens": 300} | fields
    )


def assert_calls_add(reply):
    [call] = reply.choices[0].message.tool_calls
    assert (reply.choices[0].finish_reason, call.function.name) == ("tool_calls", "add")
    Validator(PERSON).validate(json.loads(call.function.arguments))
    return call


def test_random_weights_give_valid_answers_whole_and_streamed(tiny):
    texts = []
    for seed in range(5):
        choice = ask(tiny, response_format=FORMAT, seed=seed, temperature=1).choices[0]
        assert choice.finish_reason == "stop"
        Validator(PERSON).validate(json.loads(choice.message.content))
        texts.append(choice.message.content)
    assert len(set(texts)) > 1
    chunks = ask(tiny, response_format=FORMAT, seed=0, temperature=1, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == texts[0]
    assert ask(tiny, response_format=FORMAT, max_tokens=3).choices[0].finish_reason == "length"


@pytest.mark.parametrize("form", tool_templates.FORMATS)
def test_a_forced_call_is_valid_and_its_odd_tokens_are_not_read_again(start, tmp_path, form):
    template = tool_templates.template(form)
    server = start(
        model=tiny_models.write_folder(tmp_path / "m", context=2048, chat_template=template)
    )
    fields = {"tools": TOOLS, "tool_choice": NAMED, "reasoning_effort": "none", "temperature": 1}
    first = ask(server, seed=1, **fields)
    result = {"role": "tool", "tool_call_id": assert_calls_add(first).id, "content": "Done."}
    second = ask(server, [*QUESTION, first.choices[0].message, result], seed=2, **fields)
    assert_calls_add(second)
    assert second.reprise["reused"] >= first.usage.total_tokens - 1


def test_a_real_model_gives_the_facts_in_the_form_asked_for(real_model, tmp_path):
    with Server(real_model, tmp_path) as server:
        answer = ask(server, response_format=FORMAT, temperature=0).choices[0].message.content
        Validator(PERSON).validate(json.loads(answer))
        assert "Ann" in answer and json.loads(answer)["age"] == 30
        assert_calls_add(ask(server, tools=TOOLS, tool_choice=NAMED, temperature=0))
