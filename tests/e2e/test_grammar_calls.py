"""The constraint on calls and around reasoning, as the reply parser then reads them."""

import itertools
import json
import random

import pytest
from jsonschema import Draft202012Validator as Validator

from support.schemas import constrain, load_strictly, random_object_schema

pytestmark = pytest.mark.parametrize("form", ["hermes", "xml", "llama"])

EDIT = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "minLength": 1, "maxLength": 524288},
        "line": {"type": "integer", "minimum": 1},
        "mode": {"enum": ["add", "add all"]},
        "tags": {"anyOf": [{"type": "array", "items": {"const": "x"}}, {"type": "string"}]},
    },
    "required": ["path", "line"],
    "additionalProperties": False,
}
TOOLS = [{"name": "edit", "parameters": EDIT}, {"name": "edit_all", "parameters": {}}]
STRICT = [{**TOOLS[0], "strict": True}, TOOLS[1]]
GOOD = {"path": 'a "b"\n</tool_call>', "line": 3}


def call(form, name, arguments):
    if form == "xml":
        values = {k: v if isinstance(v, str) else json.dumps(v) for k, v in arguments.items()}
        body = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in values.items())
        return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"
    if form == "llama":
        return json.dumps({"name": name, "parameters": arguments})
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def allowed(form, texts, **wishes):
    cases = ({"format": form, "texts": texts, "added_markers": a, **wishes} for a in (False, True))
    spelled, added = constrain(*cases)
    assert spelled["texts"] == added["texts"]
    return added["texts"]


def assert_valid_calls(walk, tools):
    assert walk.get("calls"), (tools, walk)
    for made in walk["calls"]:
        [schema] = [tool["parameters"] for tool in tools if tool["name"] == made["name"]]
        assert Validator(schema).is_valid(load_strictly(made["arguments"])), (schema, walk["text"])


def test_every_forced_walk_is_parsed_as_valid_calls(form):
    draw = random.Random(3)
    lists = [TOOLS] * 4
    lists += [[{"name": "f", "parameters": random_object_schema(draw)}] for _ in range(30)]
    wishes = {"format": form, "choice": "required", "walks": 2}
    cases = [
        {**wishes, "tools": tools, "seed": seed, "added_markers": seed % 2 == 0}
        for seed, tools in enumerate(lists)
    ]
    for tools, result in zip(lists, constrain(*cases), strict=True):
        for walk in result["walks"]:
            assert_valid_calls(walk, tools)
            assert walk["content"] == walk["warnings"] == []


def test_arguments_come_in_any_order(form):
    pairs = {**GOOD, "mode": "add all", "tags": ["x"]}.items()
    texts = [call(form, "edit", dict(order)) for order in itertools.permutations(pairs)]
    assert all(allowed(form, texts, tools=TOOLS, choice="required"))


def test_each_choice_allows_its_own_replies(form):
    good, bad = call(form, "edit", GOOD), call(form, "edit", {"path": "a", "line": 0})
    other, gone = call(form, "edit_all", {"any": [1]}), call(form, "gone", {})
    # Without a marker, JSON that names no tool is an answer like any other.
    texts = ["Hello.", good, bad, other, gone]
    assert allowed(form, texts, tools=TOOLS, choice="required") == [0, 1, 0, 1, 0]
    assert allowed(form, texts, tools=TOOLS, choice="edit") == [0, 1, 0, 0, 0]
    assert allowed(form, texts, tools=STRICT) == [1, 1, 0, 1, form == "llama"]
    assert allowed(form, texts, tools=TOOLS, withdrawn=["gone"]) == [1, 1, 1, 1, 0]
    assert allowed(form, texts, tools=TOOLS, withdrawn=["gone"], choice="none") == [1, 0, 0, 0, 0]
    assert allowed(form, ["Hello.", gone], withdrawn=["gone"]) == [1, 0]
    assert allowed(form, [*texts, "7"], tools=STRICT, schema={"const": 7}) == [0, 1, 0, 1, 0, 1]


def test_one_call_or_several(form):
    one = call(form, "edit", GOOD)
    texts = [one, f"{one}\n{one}"]
    assert allowed(form, texts, tools=TOOLS, choice="required") == [True, form != "llama"]
    assert allowed(form, texts, tools=STRICT) == [True, form != "llama"]
    assert allowed(form, texts, tools=TOOLS, one_call=True) == [True, False]


def test_text_around_calls_is_free_and_a_begun_call_must_be_valid(form):
    assert allowed(form, ["Write `<tool_call>` or <tool, {so}."], tools=STRICT) == [True]
    opening = call(form, "edit", {}).split("edit")[0] + ("edit>" if form == "xml" else 'edit"')
    start = opening if form == "llama" else "Let me see.\n" + opening
    [result] = constrain({"format": form, "tools": STRICT, "start": start, "walks": 10})
    for walk in result["walks"]:
        assert_valid_calls(walk, TOOLS)


def test_reasoning_is_free_before_a_constrained_reply(form):
    good = call(form, "edit", GOOD)
    thought = f"\nNot {call(form, 'gone', {})} </thin\n</think>\n\n"
    texts = [f"<think>{thought}{good}", f"<think>{thought}Hello.", "<think>\nHm.", good]
    assert allowed(form, texts, tools=TOOLS, choice="required", think="may") == [1, 0, 0, 1]
    assert allowed(form, texts, tools=TOOLS, choice="required", think="inside") == [1, 0, 0, 0]
    assert allowed(form, texts, tools=TOOLS, choice="required") == [0, 0, 0, 1]
    assert allowed(form, [f"{thought}7", f"{thought}8"], schema={"const": 7}, think="inside") == [
        1,
        0,
    ]


def test_a_strict_call_cannot_hide_in_the_reasoning(form):
    hidden = "<think>\n" + call(form, "edit", {})
    texts = [hidden, hidden + "\n</think>\n\n", hidden + "\n</think>\n\nDone."]
    assert allowed(form, texts, tools=STRICT, think="may") == [False, False, True]


def test_a_broken_schema_fails_only_a_strict_tool(form):
    broken = {"name": "odd", "parameters": {"type": "dict"}}
    lenient, strict, missing = constrain(
        {"format": form, "tools": [broken], "choice": "odd", "texts": [call(form, "odd", GOOD)]},
        {"format": form, "tools": [{**broken, "strict": True}]},
        {"format": form, "tools": TOOLS, "choice": "gone"},
    )
    assert lenient["texts"] == [True]
    assert 'not enforced: the schema of the tool "odd" is malformed' in lenient["warnings"][0]
    assert 'the tool "odd" is malformed' in strict["error"]
    assert '"gone", which is not among the tools' in missing["error"]


@pytest.mark.parametrize("properties", [{"a>b": {}}, {"a": {"const": "</parameter>"}}])
def test_what_xml_cannot_spell_is_refused_rather_than_a_dead_end(form, properties):
    tool = {"name": "f", "parameters": {"properties": properties}, "strict": True}
    [result] = constrain({"format": form, "tools": [tool]})
    assert ("this model's calls cannot" in result.get("error", "")) == (form == "xml")
