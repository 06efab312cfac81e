import os
import subprocess

import pytest

from support import gpu
from support.command import build_folder


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "unit_tests" in item.fixturenames)


@pytest.fixture(scope="session")
def unit_tests(tmp_path_factory):
    """tests/unit/plugins/ggml's program, and its output. A software GPU spends most of its time
    compiling kernels on one core, so this runs beside the other tests and is awaited last."""
    output = tmp_path_factory.mktemp("unit") / "output"
    command = [build_folder() / "tests/bin/gpu_test", *(["*"] if gpu.FULL else [])]
    variables = gpu.environment()
    if gpu.FULL and not gpu.ON_HARDWARE:
        variables["LD_PRELOAD"] = str(build_folder() / "tests/ggml/libguarded_heap.so")
    with output.open("w") as file:
        process = subprocess.Popen(command, env=variables, stdout=file, stderr=file)
    yield process, output
    process.kill()
    process.wait()


@pytest.fixture(scope="session", autouse=True)
def start_early(request):
    if any("unit_tests" in item.fixturenames for item in request.session.items):
        request.getfixturevalue("unit_tests")


@pytest.fixture
def on_gpu(monkeypatch):
    """For programs that inherit the environment."""
    for name, value in gpu.environment().items() - os.environ.items():
        monkeypatch.setenv(name, value)
    return f"use.backend={gpu.BACKEND}"
