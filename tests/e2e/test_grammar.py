"""The constraint on answers, without a model, judged by the `jsonschema` package."""

import itertools
import json
import random
import re

import pytest
from jsonschema import Draft202012Validator as Validator

from support.schemas import constrain, load_strictly, random_schema, value_like

TREE = {
    "$defs": {
        "a/node": {
            "type": "object",
            "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/a~1node"}}},
            "required": ["kids"],
        }
    },
    "$ref": "#/$defs/a~1n%6Fde",
}


def allowed(schema, *texts):
    [result] = constrain({"schema": schema, "texts": texts})
    return result["texts"]


def assert_walks_meet(schema, result):
    for walk in result["walks"]:
        assert "stuck" not in walk, (schema, walk)
        assert Validator(schema).is_valid(load_strictly(walk["content"])), (schema, walk["text"])


def key_orders(text):
    """The document with its objects' keys in each order, since a schema takes only its own."""

    def orders(value):
        if isinstance(value, list):
            return [list(items) for items in itertools.product(*map(orders, value))]
        if not isinstance(value, dict):
            return [value]
        return [
            dict(zip(keys, members, strict=True))
            for keys in itertools.permutations(value)
            for members in itertools.product(*(orders(value[key]) for key in keys))
        ]

    original = json.loads(text)
    others = [json.dumps(each, ensure_ascii=False) for each in orders(original)]
    return [each for each in others if each != json.dumps(original, ensure_ascii=False)]


def test_every_random_walk_ends_in_a_valid_document():
    draw = random.Random(1)
    schemas = [TREE, {}, {"type": "object"}, *(random_schema(draw) for _ in range(150))]
    results = constrain(*({"schema": s, "walks": 2, "seed": n} for n, s in enumerate(schemas)))
    assert sum("error" not in result for result in results) > 130
    for schema, result in zip(schemas, results, strict=True):
        if "error" not in result:
            assert result["warnings"] == []
            assert_walks_meet(schema, result)


def test_a_document_in_any_tokens_is_allowed_exactly_if_it_is_valid():
    draw = random.Random(2)
    layouts = [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": 4}, {"indent": "\t"}]
    cases = []
    for seed in range(150):
        schema = random_schema(draw)
        values = [value_like(draw, schema, schema) for _ in range(8)]
        texts = [json.dumps(value, ensure_ascii=False, **draw.choice(layouts)) for value in values]
        cases.append({"schema": schema, "texts": texts, "seed": seed})
    verdicts = []
    for case, result in zip(cases, constrain(*cases), strict=True):
        valid = [Validator(case["schema"]).is_valid(json.loads(text)) for text in case["texts"]]
        found = result.get("texts", [False] * len(valid))
        for text, is_found, is_valid in zip(case["texts"], found, valid, strict=True):
            if is_valid and not is_found:
                assert any(allowed(case["schema"], *key_orders(text))), (case, text)
            assert is_valid or not is_found, (case, text)
        verdicts += valid
    assert 0.3 < sum(verdicts) / len(verdicts) < 0.8


def test_properties_come_in_the_schemas_order_and_once():
    schema = {
        "properties": dict.fromkeys("dbca", {}),
        "required": ["c"],
        "additionalProperties": {},
    }
    orders = ["".join(each) for size in range(5) for each in itertools.permutations("abcdx", size)]
    found = allowed(schema, *(json.dumps(dict.fromkeys(order, 1)) for order in orders))
    assert found == [bool(re.fullmatch("d?b?ca?x?", order)) for order in orders]
    assert not any(allowed({}, '{"a":1,"a":1}', '{"a":1,"\\u0061":1}', '{"/":1,"\\/":1}'))


def test_listed_properties_are_the_only_ones_unless_the_schema_speaks_of_others():
    listed = {"properties": {"a": {}}, "required": ["b"]}
    texts = '{"a":1,"b":1}', '{"b":1,"c":1}'
    assert allowed(listed, *texts) == [True, False]
    assert allowed({**listed, "additionalProperties": True}, *texts) == [True, True]


def test_lengths_count_characters_however_they_are_spelled():
    good = ['"😀é"', '"\\ud83d\\ude00\\u00E9"', '"\\n\\/"', '"\\ud7ff\\ue000"']
    bad = ['"😀"', '"abc"', '"\\ud83da"', '"a\\ude00"', '"\\ud83d\\u0041"', '"a\n"', '"a\\x"']
    found = allowed({"minLength": 2, "maxLength": 2}, *good, *bad)
    assert found == [True] * len(good) + [False] * len(bad)


def test_white_space_numbers_and_nesting_are_bounded():
    assert allowed({}, "[" + " " * 6 + "]", "[" + " " * 7 + "]", " 1", "1 ") == [1, 0, 0, 0]
    assert allowed({}, "9" * 19, "9" * 20, "1.5e-99", "1e100", "01", "1.") == [1, 0, 1, 0, 0, 0]
    assert allowed({}, "[" * 32 + "]" * 32, "[" * 33 + "]" * 33) == [True, False]
    # At the limit, a walk must not enter an item that cannot be completed.
    [result] = constrain({"schema": TREE, "start": '{"kids":[' * 16, "walks": 3})
    assert_walks_meet(TREE, result)


def test_alternatives_do_not_multiply_with_depth():
    branches = [
        {"type": "array", "items": {"$ref": "#"}, "maxItems": count} for count in range(1, 9)
    ]
    assert allowed({"anyOf": branches}, "[" * 30 + "]" * 30) == [True]


@pytest.mark.parametrize("bound", [1999, 2000, 524288, 10**30])
def test_large_bounds_are_counted_not_expanded(bound):
    found = allowed({"maxLength": bound, "maxItems": bound}, json.dumps("x" * 2000))
    assert found == [bound >= 2000]


def test_109_optional_fields():
    names = [f"field_{number}" for number in range(109)]
    schema = {"type": "object", "properties": dict.fromkeys(names, {"type": "integer"})}
    whole = json.dumps(dict.fromkeys(names, 1))
    assert allowed(schema, "{}", whole, whole[:-1] + ', "field_7": 1}') == [True, True, False]


def test_older_drafts_spell_tuples_and_exclusive_bounds_otherwise():
    assert allowed({"items": [{"const": 1}], "additionalItems": False}, "[1]", "[1,1]") == [1, 0]
    assert allowed({"minimum": 0, "exclusiveMinimum": True}, "0", "0.5") == [False, True]


def test_each_keyword_that_is_not_enforced_is_named():
    inner = {"minProperties": 1, "format": "no-such", "description": "d", "default": 1}
    schema = {"title": "t", "properties": {"not": inner}, "uniqueItems": True, "x-\n": 1}
    [result] = constrain({"schema": schema})
    assert result["warnings"] == [
        "in the answer's schema, these keywords are not enforced: "
        '"format", "minProperties", "uniqueItems", "x-\\x0a"'
    ]
    [result] = constrain({"schema": schema, "strict": True})
    assert result["warnings"][0].endswith('not enforced: "format", "x-\\x0a"')


def test_one_of_is_reported_unless_its_branches_exclude_each_other():
    def tagged(tag, required=("kind",)):
        return {"type": "object", "properties": {"kind": {"const": tag}}, "required": required}

    exact = [[{"type": "string"}, {"type": "null"}], [{"const": 1}, {"const": 2}]]
    exact += [[tagged("a"), tagged("b")]]
    loose = [[{"type": "integer"}, {"type": "number"}], [tagged("a", ()), tagged("b", ())]]
    results = constrain(*({"schema": {"oneOf": one}, "walks": 5} for one in exact + loose))
    assert ["oneOf" in str(result["warnings"]) for result in results] == [0, 0, 0, 1, 1]
    for branches, result in zip(exact, results, strict=False):
        assert_walks_meet({"oneOf": branches}, result)


def chain(length, link):
    defs = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(length)}
    return {"$defs": {**defs, str(length): {}}, "$ref": "#/$defs/0"}


def holder(inner):
    return {"type": "object", "properties": {"a": inner}, "required": ["a"]}


REFUSED = {
    "false": (False, "no value meets"),
    "empty enum": ({"enum": []}, "no value meets"),
    "contradiction": ({"type": "string", "enum": [1]}, "no value meets"),
    "no integer between": ({"type": "integer", "minimum": 0.2, "maximum": 0.8}, "no value meets"),
    "only itself": ({"$ref": "#"}, "refers to itself without end"),
    "endless": (holder({"$ref": "#"}), "refers to itself without end"),
    "too deep": (chain(33, holder), "over 32 levels"),
    "bad type": (holder({"type": "str"}), '"#/properties/a/type" must be null, boolean'),
    "bad count": ({"maxLength": -1}, "must be a whole number"),
    "bad member": ({"properties": {"a": 5}}, '"#/properties/a" must be a schema'),
    "missing": ({"$ref": "#/$defs/none"}, "a place in this schema"),
    "remote": ({"$ref": "other.json"}, "a place in this schema"),
    "long chain": (chain(5000, lambda ref: ref), "too complex"),
    "diamonds": (chain(40, lambda ref: {"anyOf": [ref, ref]}), "too complex"),
    "product": ({"allOf": [{"anyOf": [{}, {}]}] * 40}, "too complex"),
    "many parts": ({"prefixItems": [{}] * 40000}, "over 32768 parts"),
    "large": ({"description": "x" * 2**20}, "over 1"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_schema_that_cannot_be_used_is_refused_with_the_cause(name):
    schema, message = REFUSED[name]
    [result] = constrain({"schema": schema})
    assert message in result["error"] and "the answer's schema" in result["error"]
