"""`reprise compare` and the time by op, on a device that fuses ops and rounds in its own way."""

import json
import subprocess

import pytest

from support import gpu, tiny_models
from support.server import program

pytestmark = gpu.slow


def report_of(*arguments):
    command = [program(), *arguments, f"--set=use.backend={gpu.BACKEND}", "--json"]
    result = subprocess.run(
        command, env=gpu.environment(), capture_output=True, text=True, timeout=900
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(("architecture", "experts"), [("llama", 0), ("qwen35", 4)])
def test_no_node_differs_from_the_cpu_by_more_than_rounding(tmp_path, architecture, experts):
    # CUDA's convolutions have channels in multiples of 128.
    sizes = {"head_size": 64} | ({"key_size": 32} if architecture == "qwen35" else {})
    model = tiny_models.write_folder(tmp_path, architecture, experts=experts, **sizes)
    report = report_of("compare", model, "--against=use.backend=cpu", "--tokens=64")
    assert report["first_difference"] and report["left_out"] == []


def test_every_op_is_timed_beside_steps_with_shortlists(tmp_path):
    model = tiny_models.write_folder(tmp_path, head_size=64)
    report = report_of("bench", model, "--prefill=48", "--decode=4", "--repeats=1")
    assert report["shortlist"] > 0 and len(report["steps"]) == 2
    assert all(sum(it["nodes"] for it in step["ops"]) == 33 for step in report["steps"])
