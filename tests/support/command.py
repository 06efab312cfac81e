"""Runs the program's short commands."""

import os
import subprocess
from pathlib import Path


def build_folder():
    return Path(os.environ["REPRISE_TEST_BUILD"])


def start(*arguments, env=None, **options):
    """Only the hub that `env` names can be reached, and the user's own cache and token are not."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("HF_", "HUGGINGFACE_")) and not name.lower().endswith("_proxy")
    }
    env = {name: str(value) for name, value in (env or {}).items()}
    if "HF_ENDPOINT" not in env:
        env["HF_HUB_OFFLINE"] = "1"
    return subprocess.Popen(
        [build_folder() / "bin/reprise", *arguments],
        env=inherited | {"HF_HOME": os.devnull, "XDG_CACHE_HOME": os.devnull} | env,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options,
    )


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=120)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def succeed(*arguments, **options):
    result = finish(start(*arguments, **options))
    assert result.returncode == 0, result.stderr
    return result


def refuse(*arguments, **options):
    """The one line that a failure ends with."""
    result = finish(start(*arguments, **options))
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    line = result.stderr.splitlines()[-1]
    assert line.startswith("reprise: ") and line.isprintable(), result.stderr
    return line
