"""Runs `reprise doctor`, and reads what it and /health say."""

import json

from support.command import build_folder
from support.server import run, set_flags

MIB, GIB = 1 << 20, 1 << 30


def on_a_card(memory, **options):
    """Settings for the cpu backend in the guise of a device: tests/support/plugins/card."""
    chosen = {"plugins.path": str(build_folder() / "tests/plugins/card"), "use.backend": "card"}
    return chosen | {f"plugin.card.{k}": v for k, v in (options | {"memory": memory}).items()}


def doctor(scratch, *arguments, settings=None):
    """The report, which must agree with the exit status and have a fix for each fault."""
    result = run(scratch, "doctor", "--json", *arguments, *set_flags(settings or {}))
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert report["ok"] == (not found(report, "failure")) == (result.returncode == 0)
    assert result.returncode in (0, 1)
    assert all(bool(it["fix"]) == (it["status"] != "ok") for it in report["findings"])
    return report


def found(report, status):
    """Each check's findings of one status, as text."""
    texts = {}
    for it in report["findings"]:
        if it["status"] == status:
            texts[it["check"]] = texts.get(it["check"], "") + f"{it['message']}; {it['fix']}\n"
    return texts


def parts(account):
    return {part["name"]: part["bytes"] for part in account["parts"]}
