"""Structs have only grown at their ends and can grow again, and released plugins still serve."""

import re
import subprocess

import pytest

from support.plugins import REPOSITORY, build_released

FROZEN = REPOSITORY / "tests/abi/v1/include"
TODAY = REPOSITORY / "sdk/include"
KINDS = ["backend", "delegate", "family", "kv", "tier", "policy", "drafter", "compressor"]
# The fields that releases have appended to the frozen structs, in their order.
APPENDED = {
    "reprise_backend": ["withhold"],
    "reprise_tier": ["get_each"],
    "reprise_history": ["partition"],
}


class Headers:
    """All the C headers under a folder, as a C compiler lays them out."""

    def __init__(self, folder, scratch):
        files = sorted(folder.glob("reprise/*.h"))
        text = "".join(file.read_text() for file in files)
        text = re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)
        found = re.findall(r"(REPRISE_\w+) = (\w+)|#define (REPRISE_(?!ABI)\w+) (.+)", text)
        self.constants = {"".join(it).strip() for it in found}
        self.declarations = {
            name: [" ".join(it.split()) for it in body.split(";")[:-1]]
            for name, body in re.findall(r"struct (\w+) \{(.*?)\}", text, re.DOTALL)
        }
        self.fields = {
            name: [re.search(r"(\w+)(\)\(.*|(\[.*\])?)$", it)[1] for it in declared]
            for name, declared in self.declarations.items()
        }
        self.sizes, self.spans = {}, {}
        for line in self._measure(files, scratch).splitlines():
            name, size, field, offset, length = line.split()
            self.sizes[name] = int(size)
            self.spans[name, field] = int(offset), int(offset) + int(length)

    def _measure(self, files, scratch):
        lines = [f'#include "{file}"' for file in files] + [
            "#include <stdio.h>",
            "int main(void) {",
        ]
        lines += [
            f'printf("{name} %zu {field} %zu %zu\\n", sizeof(struct {name}),'
            f" offsetof(struct {name}, {field}), sizeof(((struct {name}*)0)->{field}));"
            for name, fields in self.fields.items()
            for field in fields
        ]
        (scratch / "measure.c").write_text("\n".join([*lines, "}\n"]))
        subprocess.run(["cc", "-std=c11", "-pedantic-errors", "measure.c"], cwd=scratch, check=True)
        return subprocess.check_output([scratch / "a.out"], text=True)

    def ending_in_padding(self):
        return {
            name
            for name, fields in self.fields.items()
            if self.spans[name, fields[-1]][1] < self.sizes[name]
        }


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    return Headers(FROZEN, tmp_path_factory.mktemp("frozen"))


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return Headers(TODAY, tmp_path_factory.mktemp("today"))


def test_every_struct_starts_with_its_size_and_none_ends_in_padding(today, frozen):
    assert {declared[0] for declared in today.declarations.values()} == {"size_t size"}
    assert today.ending_in_padding() == set()
    assert len(frozen.ending_in_padding()) == 6


def test_what_was_released_is_where_it_was(today, frozen):
    assert frozen.constants <= today.constants
    assert frozen.spans.items() <= today.spans.items()
    for name, declared in frozen.declarations.items():
        assert today.declarations[name][: len(declared)] == declared
        later = [it for it in today.fields[name][len(declared) :] if it != "padding"]
        released = APPENDED.get(name, [])
        assert later[: len(released)] == released
        for field in later:
            assert today.spans[name, field][0] >= frozen.sizes[name], f"{field} lies in padding"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for kind in KINDS:
        build_released(kind, folder)
    return {"plugins.path": [str(folder)], "memory.cache": 0}


def test_a_backend_a_tier_a_policy_and_a_drafter_serve(released, start):
    used = {f"use.{kind}": f"old-{kind}" for kind in ("backend", "policy", "drafter")}
    server = start(released | used | {"use.tiers": ["old-tier"]})
    reports = []
    for text in ("0" * 300 + "a", "0" * 300 + "abcdw"):
        reply = server.post(
            "/v1/completions", prompt=list(text.encode()), max_tokens=3, temperature=0
        )
        assert reply["choices"][0]["text"] == "".join(chr(ord(text[-1]) + i) for i in (1, 2, 3))
        reports.append(reply["reprise"])
    assert reports[0]["reused"] == 0
    assert reports[1]["reused"] >= 256 and reports[1]["source"] == "old-tier"
    assert server.health()["requests"]["accepted"] > 0


def test_a_delegate_and_a_compressor_serve(released, start, talk):
    server = start(released | {"use.backend": "old-delegate", "use.compressor": "old-compressor"})
    assert "on old-delegate (sums in C" in server.log()
    talk.check_answer(start({"use.tiers": []}), talk.say(server, 150))
    turns = [talk.say(server, 150) for _ in range(4)]
    assert "compressed" in [turn.reason for turn in turns] and turns[-1].prompt_tokens < 512


def test_shorter_and_longer_structs_pass_to_the_host_and_on_to_a_backend(
    released, start, bare, talk
):
    """The family's nodes and the drafter's feed reach `cpu` as those plugins made them."""
    answers = []
    for form in ("released", "short", "long"):
        forms = {f"plugin.old-{kind}.structs": form for kind in ("family", "drafter")}
        used = {"use.drafter": "old-drafter", "use.kv": "old-kv", "use.tiers": []}
        server = start(released | used | forms, model=bare)
        assert "family old-family" in server.log() and "its own feed gave logits" in server.log()
        turn = talk.ask(server, [{"role": "user", "content": "0123456789"}])
        answers.append((turn.text, turn.logprobs))
        server.stop()
    assert answers[0][0] and answers[0] == answers[1] == answers[2]
