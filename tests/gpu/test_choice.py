"""Which backend a start takes, and what that costs."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support import gpu, tiny_models
from support.command import build_folder, refuse, succeed
from support.gpu import GpuServer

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


def test_a_driver_that_crashes_is_a_verdict(stand_ins):
    report = succeed("plugins", "--json", f"--set=plugin.cuda.library={stand_ins}").stdout
    [cuda] = (it for it in json.loads(report)["plugins"] if it["name"] == "cuda")
    assert not cuda["usable"] and "the driver crashed" in cuda["detail"]


@pytest.mark.parametrize(
    ("fault", "words"), [("crash", "the driver crashed or hung"), ("skip", "its result is wrong")]
)
def test_auto_passes_over_a_card_that_is_listed_but_cannot_compute(fault, words, model, tmp_path):
    variables = {"CUDA_VISIBLE_DEVICES": "", "SOFTWARE_GPU_KERNELS": fault}
    with GpuServer(model, tmp_path, {"use.backend": "auto"}, variables) as server:
        assert re.search(f"vulkan cannot run here: llvmpipe.* a first op .{words}", server.log())
        assert "backend cpu (the best that can run here)" in server.log()


@pytest.mark.parametrize("name", ["cuda", "metal"])
def test_cuda_and_metal_load_on_a_stand_in(name, model, libraries, stand_ins, tmp_path):
    settings = {"use.backend": name, f"plugin.{name}.library": str(stand_ins)}
    variables = {"STAND_IN_LIBRARY": str(libraries / "libggml-vulkan.so")}
    with GpuServer(model, tmp_path, settings, variables) as server:
        assert f"on {name} (llvmpipe" in server.log()
        if gpu.FULL:
            reply = server.post("/v1/completions", prompt=[1], max_tokens=1)
            assert reply["reprise"]["read"] == 1
