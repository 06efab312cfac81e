"""Runs `reprise report`, and takes its file apart."""

import json
import re
import subprocess
from dataclasses import dataclass

from support.command import build_folder
from support.plugins import cmake

SHIPPED = build_folder() / "lib/reprise/plugins"
SAMPLES = {
    name: sample
    for file in sorted(SHIPPED.glob("*.samples.json"))
    for name, sample in json.loads(file.read_text()).items()
}
TIMED = [name for name, sample in SAMPLES.items() if "timed" in sample]
CHECKED = [name for name in SAMPLES if name not in TIMED]


@dataclass
class Report:
    status: int
    text: str

    def section(self, title):
        found = re.search(rf"^## {title}\n(.*?)(?=^## |\Z)", self.text, re.M | re.S)
        return found[1] if found else ""

    def table(self, title):
        lines = [it for it in self.section(title).splitlines() if it.startswith("| ")]
        rows = [it[2:-2].split(" | ") for it in lines]
        return [dict(zip(rows[0], it, strict=True)) for it in rows[2:]]

    def models(self, title="Results"):
        return {row["Model"] for row in self.table(title)}


def report(scratch, *arguments, environment, tree=None):
    result = subprocess.run(
        [(tree or build_folder()) / "bin/reprise", "report", *map(str, arguments)],
        env=environment,
        cwd=scratch,
        capture_output=True,
        text=True,
    )
    file = scratch / "reprise-report.md"
    return Report(result.returncode, file.read_text() if file.exists() else result.stderr)


def installed_report(scratch, *arguments, variables=None):
    """From an installed tree, with nothing in HOME and nothing on PATH."""
    cmake("--install", build_folder(), "--prefix", scratch / "installed")
    (scratch / "home").mkdir(exist_ok=True)
    environment = {"HOME": str(scratch / "home"), "PATH": ""} | (variables or {})
    found = report(scratch, *arguments, environment=environment, tree=scratch / "installed")
    print(found.text)
    assert str(scratch) not in found.text
    return found
