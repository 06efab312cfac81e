"""Builds and checks plugins as a vendor would."""

import json
import os
import subprocess
from pathlib import Path

from support.command import build_folder
from support.server import PATIENCE, clean_environment, program, set_flags

REPOSITORY = Path(__file__).parents[2]
SHIPPED = build_folder() / "lib/reprise/plugins"
BROKEN = build_folder() / "tests/plugins/broken/broken.so"


def cmake(*arguments):
    result = subprocess.run(["cmake", *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def build_plugins(source, build, *options):
    flags = [
        f"-DCMAKE_{it}_FLAGS=-Wall -Wextra -Wno-missing-field-initializers -Werror"
        for it in ("C", "CXX")
    ]
    cmake("-G", "Ninja", "-S", source, "-B", build, *flags, *options)
    cmake("--build", build, "--parallel", os.cpu_count())
    return build


def build_released(kind, folder, *flags):
    """The plugin of tests/abi/released.c for a kind such as "tier", named such as "old-tier"."""
    file = folder / f"old-{kind}.so"
    file.unlink(missing_ok=True)
    defines = [f'-DNAME="old-{kind}"', f"-DINTERFACE=REPRISE_{kind.upper()}_INTERFACE", *flags]
    source = [f"-I{REPOSITORY}/tests/abi/v1/include", REPOSITORY / "tests/abi/released.c"]
    subprocess.run(["cc", "-shared", "-fPIC", *defines, *source, "-lm", "-o", file], check=True)
    return file


def check(scratch, plugin, *arguments, settings=None, environment=None):
    """The rules of `reprise check` by result, with details; their measures; whether it passed."""
    result = subprocess.run(
        [program(), "check", plugin, "--json", *arguments, *set_flags(settings or {})],
        env=clean_environment(scratch) | (environment or {}),
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE,
    )
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["passed"] else 1)
    found = {"ok": {}, "broken": {}, "skipped": {}, "measures": {}, "passed": report["passed"]}
    found["caveat"] = report["caveat"]
    for rule in report["rules"]:
        found[rule["result"]][rule["rule"]] = rule["detail"]
        found["measures"][rule["rule"]] = {it["quantity"]: it for it in rule["measures"]}
    return found


def check_broken(scratch, sound, fault, *arguments, environment=None, **options):
    """The same for a shipped plugin with a fault of tests/support/plugins/broken."""
    spoiled = {"REPRISE_TEST_SOUND": str(SHIPPED / f"{sound}.so"), "REPRISE_TEST_FAULT": fault}
    return check(scratch, BROKEN, *arguments, environment=spoiled | (environment or {}), **options)


def faults_and_gaps(found):
    """The rules that are broken or skipped, but for those that take a trained model or a twin."""
    expected = {
        "the model is too small to know English",
        "the model gives embeddings",
        "no other shipped family takes the model",
    }
    return found["broken"] | {
        rule: it for rule, it in found["skipped"].items() if it not in expected
    }
