"""The manual keeps up with the program."""

import json
import re
import subprocess
import sys

import pytest

from support.plugins import REPOSITORY
from support.server import program, run

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def test_the_reference_of_options_is_what_the_plugins_declare():
    script = REPOSITORY / "scripts/settings_reference.py"
    written = subprocess.check_output([sys.executable, script, program()], text=True)
    assert (REPOSITORY / "docs/options.md").read_text() == written, f"run {script}"


def test_every_key_of_the_core_is_described(tmp_path):
    keys = json.loads(run(tmp_path, "config", "--json").stdout)
    described = re.findall(
        r"^\| `([a-z_.]+)` \|", (REPOSITORY / "docs/settings.md").read_text(), re.M
    )
    assert described == [key for key in keys if not key.startswith("plugin.")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings
            ]


def test_the_manual_is_short_and_every_page_is_listed():
    written = [page for page in PAGES if page.name != "options.md"]
    assert sum(len(page.read_text().split()) for page in written) <= 16_000
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []
