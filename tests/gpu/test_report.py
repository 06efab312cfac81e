"""`reprise report`, from an installed tree."""

import pytest

from support import gpu
from support.report import CHECKED, TIMED, installed_report

pytestmark = gpu.slow


@pytest.fixture
def variables():
    return {k: v for k, v in gpu.environment().items() if k.startswith(gpu.DRIVER_VARIABLES)}


def test_every_sample_agrees(variables, tmp_path):
    """The software GPU needs far more than the usual time, unless it has its kernels compiled."""
    arguments = [gpu.BACKEND, "--only", ",".join(CHECKED), "--seconds=7200", "--timeout=900"]
    found = installed_report(tmp_path, *arguments, variables=variables)
    assert found.status == 0 and found.models() == set(CHECKED)
    assert f"- Numerics: {gpu.BACKEND}/ggml " in found.text


def test_each_real_shape_is_timed_or_cut(variables, tmp_path):
    arguments = [gpu.BACKEND, "--only", ",".join(TIMED), "--seconds=300", "--timeout=900"]
    found = installed_report(tmp_path, *arguments, variables=variables)
    assert found.status == 0 and found.models("Speed")
    assert all(name in found.section("Speed") + found.section("Cut") for name in TIMED)
