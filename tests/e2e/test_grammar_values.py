"""Patterns, formats, multiples and references, and the check of finished values. Python's `re`,
pydantic and `jsonschema` are the judges."""

import datetime
import ipaddress
import json
import random
import re
from decimal import Decimal

import pydantic
import pytest
from jsonschema import Draft202012Validator as Validator

from support.schemas import NAMES, constrain, load_strictly, random_schema, random_value, value_like

LETTERS = ["a", "b", "1", "-", " ", '"', "é", "😀", "\n"]
ATOMS = [
    *"ab1- é😀",
    '"',
    r"\n",
    r"\u00e9",
    ".",
    r"\d",
    r"\W",
    r"\s",
    "[ab]",
    "[^a]",
    r"[\d-]",
    "[a-é]",
]
REPEATS = ["", "", "", "?", "*", "+", "{2}", "{1,2}", "{2,}", "+?"]


def random_regex(draw, depth=2):
    def part():
        if depth and draw.random() < 0.3:
            return f"({draw.choice(['', '?:'])}{random_regex(draw, depth - 1)})"
        return draw.choice(ATOMS)

    def branch():
        return "".join(part() + draw.choice(REPEATS) for _ in range(draw.randint(1, 3)))

    return "|".join(branch() for _ in range(draw.choice([1, 1, 2])))


def matches(schema, text):
    found = re.search(schema["pattern"].replace("$", r"\Z"), text, re.ASCII)
    return bool(found) and schema.get("minLength", 0) <= len(text) <= schema.get("maxLength", 99999)


def test_a_string_is_allowed_exactly_if_it_matches_and_no_walk_is_stuck():
    draw = random.Random(4)
    cases = []
    for seed in range(150):
        ahead = draw.choice(["", "", "", "(?={})", "(?!{})"]).format(random_regex(draw, 0))
        pattern = draw.choice(["^", "^", ""]) + ahead + random_regex(draw) + draw.choice(["$", ""])
        lengths = {"minLength": draw.randrange(4), "maxLength": draw.randrange(3, 9)}
        strings = ["".join(draw.choices(LETTERS, k=draw.randrange(5))) for _ in range(25)]
        # A letter that needs no escape gets none, which this does not try.
        texts = [json.dumps(text, ensure_ascii=draw.random() < 0.5) for text in strings]
        schema = {"type": "string", "pattern": pattern} | (lengths if seed % 3 else {})
        cases.append({"schema": schema, "texts": texts, "walks": seed % 3, "seed": seed})
    verdicts = []
    for case, result in zip(cases, constrain(*cases), strict=True):
        valid = [matches(case["schema"], json.loads(text)) for text in case["texts"]]
        assert result.get("texts", [False] * len(valid)) == valid, (case, result)
        assert not result.get("warnings"), case
        for walk in result.get("walks", []):
            assert "stuck" not in walk and matches(case["schema"], load_strictly(walk["content"]))
        verdicts += valid
    assert 0.1 < sum(verdicts) / len(verdicts) < 0.6


FORMATTED = {
    datetime.datetime: "2024-02-29T23:59:59.5+01:00",
    datetime.date: "2000-02-29",
    datetime.time: "07:08:09Z",
    datetime.timedelta: "P1Y2DT3H",
    pydantic.UUID4: "123e4567-e89b-42d3-a456-426614174000",
    pydantic.AnyUrl: "https://user@example.com:8080/a%20b?c=d#e",
    pydantic.Base64Bytes: "YQ==",
    pydantic.IPvAnyAddress: "2001:db8::1",
    ipaddress.IPv4Address: "192.168.0.255",
    ipaddress.IPv4Network: "10.128.0.0/9",
    ipaddress.IPv6Network: "2001:db8::/32",
    pydantic.IPvAnyInterface: "10.0.0.1/8",
}


@pytest.mark.parametrize("kind", FORMATTED, ids=FORMATTED.values())
def test_pydantic_reads_every_walk_through_its_formats(kind):
    adapter = pydantic.TypeAdapter(kind)
    schema = adapter.json_schema() | {"maxLength": 48}
    schema |= {"pattern": r"^P(\d{1,4}\D|T)+$"} if kind is datetime.timedelta else {}
    [result] = constrain({"schema": schema, "walks": 15, "texts": [f'"{FORMATTED[kind]}"', '"?"']})
    assert (result["warnings"], result["texts"]) == ([], [True, False])
    for walk in result["walks"]:
        adapter.validate_json(bytes(walk["content"]))


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (pydantic.AnyUrl, "https://de.wikipedia.org/wiki/Köln?a[]=1"),
        (pydantic.AnyUrl, "http://localhost:65535/api"),
        (pydantic.AnyUrl, "s3://123bucket/key"),
        (pydantic.AnyUrl, "about:blank"),
        (pydantic.AnyUrl, "unix:///run/a.sock"),
        (pydantic.AnyUrl, "jdbc:postgresql://db/a"),
        (pydantic.AnyUrl, "magnet:?xt=urn:btih:a"),
        (datetime.timedelta, "PT1.5S"),
        (pydantic.NonNegativeFloat, 1e-7),
    ],
)
def test_what_pydantic_reads_is_not_masked(kind, value):
    adapter, text = pydantic.TypeAdapter(kind), json.dumps(value, ensure_ascii=False)
    adapter.validate_json(text)
    case = {"schema": adapter.json_schema()}
    masked, judged = constrain(case | {"texts": [text]}, case | {"values": [value]})
    assert (masked["texts"], judged["breaches"]) == ([True], [None])


def test_a_regular_expression_is_checked_once_it_is_whole():
    case = {"schema": {"format": "regex"}, "strict": True}
    masked, judged = constrain(case, case | {"values": ["(a)", "("]})
    assert masked["warnings"] == [] and [each is None for each in judged["breaches"]] == [1, 0]


def test_formats_as_zod_writes_them():
    email = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"  # noqa: E501
    cases = [
        ({"format": "email", "pattern": email}, ["a.b@c.de"], ["a..b@c.de", ".a@c.de", "a@b"]),
        ({"format": "email"}, ["a+b@c.example"], ["a@b", "a b@c.de"]),
        ({"format": "time", "pattern": r"^\d\d:\d\d$"}, ["07:08"], ["07:08:09Z"]),
        ({"format": "starts_with", "pattern": r"^\p{Lu}\p{L}*"}, ["Éa 1"], ["éa"]),
        ({"format": "date"}, ["2024-02-29"], ["2023-02-29", "1900-02-29", "2024-04-31"]),
        ({"enum": ["ab", "b"], "pattern": "^a"}, ["ab"], ["b"]),
    ]
    for schema, good, bad in cases:
        [result] = constrain({"schema": schema, "texts": list(map(json.dumps, good + bad))})
        assert (result["warnings"], result["texts"]) == ([], [1] * len(good) + [0] * len(bad))


def test_multiples_are_exact_in_decimal():
    draw = random.Random(5)
    numbers = ["0", "1", "-3", "6", "7", "15", "0.25", "0.07", "1.5", "-0.3", "300", "2.505"]
    cases = []
    for seed in range(60):
        steps = draw.sample([3, 5, 0.25, 0.01, 1.5, 100], draw.randint(1, 2))
        low, high = sorted(float(number) for number in draw.sample(numbers, 2))
        schema = {
            "allOf": [{"multipleOf": step} for step in steps],
            "minimum": low,
            "maximum": high,
        }
        schema["type"] = draw.choice(["integer", "number"])
        cases.append({"schema": schema, "texts": numbers, "walks": 3, "seed": seed})
    for case, result in zip(cases, constrain(*cases), strict=True):
        schema = json.loads(json.dumps(case["schema"]), parse_float=Decimal)

        def is_valid(text, schema=schema):
            steps = [each["multipleOf"] for each in schema["allOf"]]
            steps += [1] if schema["type"] == "integer" else []
            in_range = schema["minimum"] <= Decimal(text) <= schema["maximum"]
            return in_range and not any(Decimal(text) % step for step in steps)

        assert result.get("texts", [False] * len(numbers)) == list(map(is_valid, numbers)), case
        assert all("stuck" not in w and is_valid(w["text"]) for w in result.get("walks", [])), case


@pytest.mark.parametrize(
    ("root", "part", "reference"),
    [
        ({}, {"$anchor": "seven"}, "#seven"),
        ({}, {"$id": "#seven"}, "#seven"),
        ({}, {"$id": "seven.json"}, "seven.json"),
        ({"$id": "https://a.invalid/b/root"}, {}, "https://a.invalid/b/root#/$defs/part"),
        ({"$id": "https://a.invalid/b/root"}, {"$id": "../c/d"}, "/c/d"),
        ({"$id": "https://a.invalid/b/root"}, {"$id": "d", "$anchor": "e"}, "./d#e"),
        ({"id": "urn:root"}, {"id": "urn:seven"}, "urn:seven"),
    ],
)
def test_ids_and_anchors_resolve(root, part, reference):
    # Within a part that has an id of its own, a pointer starts there.
    inner = {"$id": "inner", "$defs": {"part": {"const": 8}}, "$ref": "#/$defs/part"}
    schema = root | {
        "$defs": {"part": part | {"const": 7}},
        "prefixItems": [{"$ref": reference}, inner],
    }
    [result] = constrain({"schema": schema, "texts": ["[7,8]", "[8,8]", "[7,7]"]})
    assert (result["warnings"], result["texts"]) == ([], [True, False, False])


def beyond_masks(draw):
    one, other, third = (random_schema(draw, 1) for _ in range(3))
    name = draw.choice(NAMES)
    return draw.choice(
        [
            {"not": one},
            {"oneOf": [one, other, third]},
            {"if": one, "then": other, "else": third},
            {"uniqueItems": True},
            {"contains": one, "minContains": draw.randrange(2), "maxContains": 1},
            {"minProperties": 1, "maxProperties": 2},
            {"patternProperties": {"^a": one}, "additionalProperties": other},
            {"propertyNames": {"pattern": r"^(\w)(?!\1)"}},
            {"dependentRequired": {name: ["a"]}, "dependentSchemas": {"a": {"required": ["ab"]}}},
            {"anyOf": [{"properties": {name: one}}, True], "unevaluatedProperties": other},
            {"allOf": [{"prefixItems": [one]}], "unevaluatedItems": other},
        ]
    )


def test_a_finished_value_is_judged_as_jsonschema_judges_it():
    draw = random.Random(6)
    cases = []
    for _ in range(300):
        base = random_schema(draw, 2)
        values = [value_like(draw, base, base) for _ in range(5)]
        values += [random_value(draw) for _ in range(5)]
        schema = beyond_masks(draw) if draw.random() < 0.6 else base
        cases.append({"schema": schema, "values": values})
    verdicts = []
    for case, result in zip(cases, constrain(*cases), strict=True):
        # ECMAScript's \w has no é.
        schema = json.loads(json.dumps(case["schema"]).replace(r"(\\w)", "([a-z])"))
        valid = [Validator(schema).is_valid(value) for value in case["values"]]
        assert [breach is None for breach in result["breaches"]] == valid, (case, result)
        verdicts += valid
    assert 0.3 < sum(verdicts) / len(verdicts) < 0.8


@pytest.mark.parametrize(
    "pattern",
    [r"^(a)\1$", r"\bword\b", "(?<=a)b", "^(a|b)*a(a|b){30}$", "^(" + "a?" * 3000 + ")*$"],
    ids=lambda pattern: pattern[:20],
)
def test_a_pattern_beyond_the_automaton_is_reported_or_checked(pattern):
    lenient, strict = constrain(
        *({"schema": {"pattern": pattern}, "strict": s} for s in (False, True))
    )
    assert '"pattern"' in lenient["warnings"][0] and strict["warnings"] == []


def test_work_on_a_finished_value_is_bounded():
    diamonds = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    for schema in (
        {"pattern": r"^(a+)+\1$"},
        {"$defs": diamonds, "$ref": "#/$defs/0"},
        {"$ref": "#"},
    ):
        [result] = constrain({"schema": schema, "values": ["a" * 60 + "!"]})
        assert result["breaches"] == ["the value takes too much work to check"]
    [result] = constrain({"schema": {"pattern": "(a"}, "strict": True})
    assert "no regular expression" in result["error"]
