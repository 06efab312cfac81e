"""The GPU plugins where there is no GPU to be seen, with or without ggml."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import tiny_models
from support.command import build_folder
from support.server import run, set_flags

NAMES = ["cuda", "metal", "vulkan"]


@pytest.mark.parametrize("name", NAMES)
def test_an_absent_gpu_stops_the_start_with_the_reason(name, tmp_path):
    report = json.loads(run(tmp_path, "plugins", "--json").stdout)
    [verdict] = (it for it in report["plugins"] if it["name"] == name)
    assert not verdict["usable"] and verdict["detail"]
    model = tiny_models.write_folder(tmp_path / "model")
    result = run(tmp_path, "serve", model, "--port=0", f"--profile={name}")
    assert result.returncode == 1
    assert f"the backend {name} cannot run here: {verdict['detail']}" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="a Mac has its GPU")
def test_a_start_tells_of_unusable_devices_and_of_absent_ones_only_if_asked(start, tmp_path):
    # Whoever names a library has a device.
    settings = {"plugin.cuda.library": str(tmp_path)}
    report = json.loads(run(tmp_path, "plugins", "--json", *set_flags(settings)).stdout)
    absent = {it["name"] for it in report["plugins"] if it["absent"]}
    assert "metal" in absent and "cuda" not in absent
    assert Path("/dev/accel").exists() or "xdna" in absent

    def told(log):
        return set(re.findall(r"(\w+) cannot run here", log))

    usual = told(start(settings).log())
    assert "cuda" in usual and not usual & absent
    assert told(start(settings | {"log.level": "debug"}).log()) == usual | absent


@pytest.mark.skipif(sys.platform != "linux", reason="it reads ELF files")
@pytest.mark.parametrize("name", NAMES)
def test_a_plugin_names_neither_ggml_nor_a_folder_to_search(name):
    plugin = build_folder() / f"lib/reprise/plugins/{name}.so"
    needs = subprocess.check_output(["readelf", "--dynamic", plugin], text=True)
    assert "NEEDED" in needs and "libggml" not in needs and "PATH)" not in needs
