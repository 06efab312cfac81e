"""Random JSON schemas and values, and the `constrain` test program as a function."""

import json
import os
import subprocess
from pathlib import Path

NAMES = ["a", "ab", "abc", "name", "é", "the the"]
STRINGS = ["", "a", "ab", "abc", "é", "😀", 'say "hi"', "a\\b", "two\nlines", "\x01", "longerword"]
NUMBERS = [0, 1, -1, 7, 10, 12, 123, -40, 0.1, 0.5, -2.25, 2**53 + 1]


def constrain(*cases, model=None):
    """One result for each case; tests/unit/chat/constraint/constrain.cpp describes both."""
    program = Path(os.environ["REPRISE_TEST_BUILD"]) / "tests/bin/constrain"
    command = [program, model] if model else [program]
    result = subprocess.run(command, input=json.dumps(cases).encode(), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return json.loads(result.stdout)


def load_strictly(data):
    """JSON from bytes, refusing bad UTF-8, half a surrogate pair and a key that comes twice."""

    def without_repeats(pairs):
        assert len(dict(pairs)) == len(pairs), pairs
        return dict(pairs)

    value = json.loads(bytes(data).decode(), object_pairs_hook=without_repeats)
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    return value


def random_value(draw, depth=2):
    kind = draw.randrange(5 if depth else 3)
    if kind < 3:
        return draw.choice([STRINGS, NUMBERS, [True, False, None]][kind])
    if kind == 3:
        return [random_value(draw, depth - 1) for _ in range(draw.randrange(4))]
    return {name: random_value(draw, depth - 1) for name in draw.sample(NAMES, draw.randrange(4))}


def _some(draw, **keywords):
    return {keyword: value for keyword, value in keywords.items() if draw.random() < 0.5}


def random_object_schema(draw, depth=2):
    names = draw.sample(NAMES, draw.randrange(4))
    return {
        "type": "object",
        "properties": {name: random_schema(draw, depth - 1) for name in names},
        "required": draw.sample(names, draw.randint(0, len(names))),
        "additionalProperties": draw.choice([False, False, True, random_schema(draw, 0)]),
    }


def random_schema(draw, depth=3):
    """It uses only keywords that are enforced, and may be impossible to meet."""
    kind = draw.randrange(12 if depth > 0 else 6)
    if kind == 0:
        return {"type": draw.sample(["null", "boolean", "integer", "number", "string"], 2)}
    if kind == 1:
        lengths = _some(draw, minLength=draw.randrange(4), maxLength=draw.randrange(12))
        return {"type": "string", **lengths}
    if kind == 2:
        lower = draw.choice(["minimum", "exclusiveMinimum"])
        upper = draw.choice(["maximum", "exclusiveMaximum"])
        low, high = sorted(draw.choices(NUMBERS[:-1], k=2))
        return {
            "type": draw.choice(["integer", "number"]),
            **_some(draw, **{lower: low, upper: high}),
        }
    if kind == 3:
        return {"enum": [random_value(draw, 1) for _ in range(4)], **_some(draw, maxLength=2)}
    if kind == 4:
        return {"const": random_value(draw)}
    if kind == 5:
        return {"type": draw.choice(["string", "boolean", "number"])}
    if kind in (6, 7):
        return random_object_schema(draw, depth)
    parts = [random_schema(draw, depth - 1) for _ in range(3)]
    if kind == 8:
        counts = _some(draw, minItems=draw.randrange(3), maxItems=draw.randrange(5))
        return {"type": "array", "items": parts[0], **counts, **_some(draw, prefixItems=parts[1:])}
    if kind == 9:
        return {"anyOf": [random_object_schema(draw, depth) for _ in range(3)]}
    if kind == 10:
        return {"allOf": [{"anyOf": parts}, {"anyOf": [parts[0], random_schema(draw, depth - 1)]}]}
    return {"anyOf": [parts[0], {"type": "array", "items": {"$ref": "#"}, "maxItems": 2}]}


def value_like(draw, schema, root, depth=4):
    """A value that often meets the schema, and otherwise misses it narrowly."""
    if not isinstance(schema, dict) or depth == 0 or draw.random() < 0.05:
        return random_value(draw, 1)
    if "$ref" in schema:
        return value_like(draw, root, root, depth - 1)
    if branches := schema.get("anyOf") or schema.get("allOf"):
        return value_like(draw, draw.choice(branches), root, depth)
    if "enum" in schema or "const" in schema:
        return draw.choice(schema.get("enum") or [schema.get("const")])
    if schema["type"] == "array":
        items = [*schema.get("prefixItems", []), *[schema["items"]] * 4][: draw.randrange(5)]
        return [value_like(draw, item, root, depth - 1) for item in items]
    if schema["type"] == "object":
        names = [n for n in NAMES if draw.random() < (0.85 if n in schema["properties"] else 0.05)]
        listed = list(schema["properties"])
        names.sort(key=lambda name: listed.index(name) if name in listed else len(listed))
        others = schema["additionalProperties"]
        return {
            name: value_like(draw, schema["properties"].get(name, others), root, depth - 1)
            for name in names
        }
    pools = {"string": STRINGS, "integer": NUMBERS, "number": NUMBERS}
    return draw.choice(pools.get(str(schema["type"]), [None, True, "a", 1, 0.5]))
