"""The build keeps the floors of core/ apart, and plugins out of it."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from support.plugins import REPOSITORY

BUILD = Path(os.environ["REPRISE_TEST_BUILD"]).resolve()
FLOORS = ["lib", "engine", "chat", "server", "cli"]


def floors_seen(entry):
    """Those of which the compiler finds a header, with this file's include path."""
    compiler, *flags = shlex.split(entry["command"])
    headers = {it: next((REPOSITORY / "core" / it).rglob("*.hpp")) for it in FLOORS}
    probe = "".join(
        f'#if __has_include("{header.relative_to(REPOSITORY)}")\n{floor}\n#endif\n'
        for floor, header in headers.items()
    )
    paths = [flag for flag in flags if flag.startswith("-I")]
    command = [compiler, *paths, "-x", "c++", "-E", "-P", "-"]
    return subprocess.check_output(command, input=probe, text=True, cwd=BUILD).split()


@pytest.mark.parametrize("folder", ["plugins", *(f"core/{floor}" for floor in FLOORS)])
def test_includes_go_only_downwards(folder):
    entries = [
        entry
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if f" -o {folder}/" in entry["command"]
    ]
    allowed = [] if folder == "plugins" else FLOORS[: FLOORS.index(Path(folder).name) + 1]
    assert entries
    for entry in entries:
        assert floors_seen(entry) == allowed, entry["file"]


def test_the_engine_stays_small():
    files = [file for file in (REPOSITORY / "core/engine").rglob("*") if file.is_file()]
    assert 0 < sum(len(file.read_text().splitlines()) for file in files) <= 15_000
