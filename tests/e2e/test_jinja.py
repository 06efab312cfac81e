"""The interpreter against Python's jinja2, set up as transformers sets it up."""

import json
import random
from datetime import datetime
from pathlib import Path

import jinja2
import jinja2.ext
import jinja2.sandbox
import pytest

from support.rendering import render_all

CASES = Path(__file__).parent / "jinja"
VARIABLES = {
    "n": 7,
    "x": 2.5,
    "big": 2**64 - 1,
    "s": "  Hello, World ",
    "u": "héllo 世界 😀!",
    "l": [3, 1, 2, 1],
    "rows": [[1, 2], [3, 4]],
    "d": {"a": 1, "nested": {"list": [None, "é"], "ok": True}},
    "schema": {"items": {"type": "string"}, "update": 1},
    "people": [
        {"name": "Zoë", "age": 30, "pet": {"kind": "cat"}},
        {"name": "ann", "age": 30, "pet": None},
        {"name": "Bo", "age": 4},
    ],
}


class Generation(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def refuse(message):
    raise jinja2.TemplateError(message)


def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
ENVIRONMENT.filters["tojson"] = to_json
ENVIRONMENT.globals["raise_exception"] = refuse
ENVIRONMENT.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)


def with_jinja2(source):
    try:
        return ENVIRONMENT.from_string(source).render(VARIABLES)
    except Exception:
        return None


def compare(sources):
    """Asserts that both render each source alike or both fail. Returns jinja2's texts."""
    expected = [with_jinja2(source) for source in sources]
    answers = render_all([{"template": source, "variables": VARIABLES} for source in sources])
    differences = [
        f"{source!r}\n  jinja2: {text!r}\n  ours:   {answer.get('text', answer)!r}"
        for source, text, answer in zip(sources, expected, answers, strict=True)
        if answer.get("text") != text
    ]
    assert not differences, "\n".join(differences[:20])
    return expected


def compare_marked(cases, wrap):
    texts = compare([wrap(case.removeprefix("!")) for case in cases])
    for case, text in zip(cases, texts, strict=True):
        assert (text is None) == case.startswith("!"), case


def test_expressions():
    lines = (CASES / "expressions.txt").read_text(encoding="utf-8").splitlines()
    cases = [line for line in lines if line and not line.startswith("#")]
    compare_marked(cases, lambda case: "{{ " + case + " }}")


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_templates(line_ending):
    cases = (CASES / "templates.txt").read_text(encoding="utf-8").split("----\n")
    compare_marked(cases, lambda case: case.replace("\n", line_ending))


def test_white_space_around_random_tags():
    rng = random.Random(1)

    def space():
        return "".join(rng.choices([" ", "\t", "\n", "\r\n", "a", "\u00a0"], k=rng.randrange(4)))

    def tag(opening, inside, closing):
        left, right = rng.choices(["", "", "-", "+"], k=2)
        right = "" if closing == "}}" and right == "+" else right
        return f"{space()}{opening}{left} {inside} {right}{closing}{space()}"

    def piece():
        return rng.choice(
            [
                tag("{{", "n", "}}"),
                tag("{#", "note", "#}"),
                tag("{%", "if true", "%}") + tag("{%", "endif", "%}"),
                space() + "{% raw %}" + tag("{%", "endraw", "%}"),
            ]
        )

    assert None not in compare([piece() + piece() + piece() for _ in range(500)])


def test_random_slices_and_numbers():
    rng = random.Random(2)

    def bound():
        return rng.choice(["", str(rng.randint(-14, 14))])

    def number():
        return rng.choice([rng.randint(1, 50), rng.random() * 10 ** rng.randint(-6, 9)])

    sources = []
    for _ in range(200):
        cut = f"[{bound()}:{bound()}:{rng.choice(['', 1, 2, -1, -3])}]"
        a, b = (f"({rng.choice('+-')}{number()})" for _ in range(2))
        sums = ", ".join(f"{a} {op} {b}" for op in ["+", "-", "*", "/", "//", "%", "<"])
        sources.append(f"{{{{ [u{cut}, l{cut}, {sums}, {a} | round(2), {a} | int] }}}}")
    assert None not in compare(sources)
