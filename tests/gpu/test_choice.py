"""Which backend a start takes, and what that costs."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import gpu, tiny_models
from support.command import build_folder, refuse, succeed
from support.gpu import GpuServer
from support.plugins import cmake

pytestmark = gpu.software_only


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.write_folder(tmp_path_factory.mktemp("model"), head_size=32)


@pytest.fixture(scope="module")
def libraries():
    cache = (build_folder() / "CMakeCache.txt").read_text()
    return Path(re.search(r"^ggml_DIR:\w+=(.*)$", cache, re.MULTILINE)[1]).parents[1]


@pytest.fixture
def stand_ins(libraries, tmp_path):
    """A package whose cuda and metal are modules that hand out Vulkan."""
    for folder in ("lib", "libexec"):
        (tmp_path / folder).mkdir()
    for name in ("base", "cpu"):
        (tmp_path / f"lib/libggml-{name}.so").symlink_to(libraries / f"libggml-{name}.so")
    for name in ("cuda", "metal"):
        module = build_folder() / "tests/ggml/libstand_in.so"
        shutil.copy(module, tmp_path / f"libexec/libggml-{name}.so")
    return tmp_path / "lib"


def mapped(server):
    return Path(f"/proc/{server.process.pid}/maps").read_text()


def test_auto_never_takes_a_software_gpu_and_keeps_no_driver(model, tmp_path):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    with GpuServer(model, tmp_path, {"use.backend": "auto"}, hidden) as server:
        assert "backend vulkan runs only when use.backend names it" in server.log()
        assert "backend cpu (the best that can run here)" in server.log()
        assert not re.search("libggml|libvulkan|LLVM", mapped(server))


def test_the_card_is_on_the_ledger_and_the_runtime_is_the_systems(model, libraries, tmp_path):
    with GpuServer(model, tmp_path, {"plugin.vulkan.memory": "100M"}) as server:
        assert re.search(r"weights .* within the 100(\.0)? MiB of device vulkan", server.log())
        runtimes = set(re.findall(r"\S*libstdc\+\+\S*", mapped(server)))
        assert len(runtimes) == 1 and not runtimes.pop().startswith(str(libraries))
        assert str(libraries / "libggml-vulkan") in mapped(server)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("plugin.vulkan.device=3", "there is no device 3 (0 is llvmpipe"),
        ("plugin.vulkan.library=/nowhere", "/nowhere has no libggml-base; ./run build gets it"),
        ("plugin.vulkan.memory=64K", "of device vulkan"),
    ],
)
def test_a_start_that_cannot_have_its_card_stops(model, setting, words):
    arguments = ["serve", model, "--port=0", "--profile=vulkan", "--set=use.tiers=[]"]
    assert words in refuse(*arguments, f"--set={setting}", env=gpu.software_gpu())


def verdict_of_cuda(folder, **variables):
    arguments = ["plugins", "--json", f"--set=plugin.cuda.library={folder}"]
    report = succeed(*arguments, env=variables).stdout
    [cuda] = (it for it in json.loads(report)["plugins"] if it["name"] == "cuda")
    assert not cuda["usable"]
    return cuda["detail"]


def test_a_driver_that_crashes_is_a_verdict(stand_ins):
    assert "the driver crashed" in verdict_of_cuda(stand_ins)


@pytest.mark.parametrize(
    ("driver", "words"),
    [("old", "does not start (the driver is too old)"), ("asserting", ":1: no kernel image)")],
)
def test_a_verdict_has_ggmls_own_reason(driver, words, libraries, stand_ins):
    vulkan = str(libraries / "libggml-vulkan.so")
    assert words in verdict_of_cuda(stand_ins, STAND_IN_LIBRARY=vulkan, STAND_IN_DRIVER=driver)


@pytest.mark.parametrize("driver", ["integrated", "discrete"])
def test_cudas_runtime_says_whether_memory_is_unified(driver, libraries, stand_ins):
    variables = {
        "STAND_IN_LIBRARY": str(libraries / "libggml-vulkan.so"),
        "STAND_IN_DRIVER": driver,
    }
    command = [build_folder() / "lib/reprise/plugins/ggml-probe", "cuda", stand_ins, "0"]
    lines = subprocess.check_output(command, env=gpu.environment() | variables, text=True)
    assert re.findall(r"reprise-card \d+ \d+ (\d)", lines) == [str(int(driver == "integrated"))]


@pytest.mark.parametrize(
    ("fault", "words"), [("crash", "the driver crashed or hung"), ("skip", "its result is wrong")]
)
def test_auto_passes_over_a_card_that_is_listed_but_cannot_compute(fault, words, model, tmp_path):
    variables = {"CUDA_VISIBLE_DEVICES": "", "SOFTWARE_GPU_KERNELS": fault}
    with GpuServer(model, tmp_path, {"use.backend": "auto"}, variables) as server:
        reason = f"warning.* vulkan cannot run here: llvmpipe.* a first op .{words}"
        assert re.search(reason, server.log())
        assert "backend cpu (the best that can run here)" in server.log()


def test_a_moved_tree_takes_its_own_ggml(model, libraries, tmp_path, monkeypatch):
    cmake("--install", build_folder(), "--prefix", tmp_path / "first")
    tree = (tmp_path / "first").rename(tmp_path / "moved")
    variables = gpu.software_gpu()
    monkeypatch.setenv("REPRISE_TEST_BUILD", str(tree))
    with GpuServer(model, tmp_path, {}, variables) as server:
        assert f"{tree}/lib/reprise/ggml/libggml-vulkan" in mapped(server)
        assert str(libraries) not in mapped(server)


@pytest.mark.parametrize("name", ["cuda", "metal"])
def test_cuda_and_metal_load_on_a_stand_in(name, model, libraries, stand_ins, tmp_path):
    settings = {"use.backend": name, f"plugin.{name}.library": str(stand_ins)}
    variables = {"STAND_IN_LIBRARY": str(libraries / "libggml-vulkan.so")}
    with GpuServer(model, tmp_path, settings, variables) as server:
        assert f"on {name} (llvmpipe" in server.log()
        if gpu.FULL:
            reply = server.post("/v1/completions", prompt=[1], max_tokens=1)
            assert reply["reprise"]["read"] == 1
