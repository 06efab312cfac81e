"""Whatever revision 1 declared is still declared, and each struct has only grown at its end."""

import re

import pytest

from support.plugins import REPOSITORY, build_plugins

FROZEN = REPOSITORY / "tests/abi/v1"


def declarations(header):
    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
    structs = re.findall(r"typedef struct (\w+) \{(.*?)\} \1;", text, re.DOTALL)
    fields = {name: [" ".join(it.split()) for it in body.split(";")[:-1]] for name, body in structs}
    constants = re.findall(r"(REPRISE_\w+) = (\w+)|#define (REPRISE_(?!ABI)\w+) (.+)", text)
    return fields, {"".join(it).strip() for it in constants}


@pytest.mark.parametrize("header", sorted(it.name for it in FROZEN.glob("include/reprise/*.h")))
def test_a_header_has_only_grown(header):
    frozen, frozen_constants = declarations(FROZEN / "include/reprise" / header)
    today, constants = declarations(REPOSITORY / "sdk/include/reprise" / header)
    assert frozen and frozen_constants <= constants
    for name, fields in frozen.items():
        assert fields[0] == "size_t size" and today[name][: len(fields)] == fields


def test_a_whole_backend_built_on_the_frozen_headers_serves(start, tmp_path):
    build = build_plugins(FROZEN / "backend", tmp_path, f"-DReprise_DIR={FROZEN / 'cmake'}")
    server = start({"plugins.path": [str(build)], "use.backend": "counter", "memory.cache": 0})
    for text, reused in (("0" * 200 + "a", 0), ("0" * 200 + "abcdw", 128)):
        reply = server.post(
            "/v1/completions", prompt=list(text.encode()), max_tokens=3, temperature=0
        )
        assert reply["choices"][0]["text"] == "".join(chr(ord(text[-1]) + i) for i in (1, 2, 3))
        assert reply["reprise"]["reused"] >= reused
