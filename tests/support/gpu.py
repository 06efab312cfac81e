"""The GPU that tests/gpu runs on: REPRISE_TEST_BACKEND's, or else Mesa's software one."""

import os

import pytest

from support.command import build_folder
from support.server import Server

ON_HARDWARE = "REPRISE_TEST_BACKEND" in os.environ
BACKEND = os.environ.get("REPRISE_TEST_BACKEND", "vulkan")
FULL = bool(os.environ.get("REPRISE_TEST_FULL"))
HIDING_VARIABLES = ("CUDA_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES", "GGML_METAL_DEVICES")
DRIVER_VARIABLES = ("CUDA_", "GGML_", "VK_", "MESA_", "__GL_", "__EGL_", "LD_LIBRARY_PATH")
# The most that a log-probability may differ.
TOLERANCES = {"off": 0.03, "q8": 0.05, "q8/q4": 0.1, "q4": 0.1}

slow = pytest.mark.skipif(not FULL, reason="./run test --full runs it")
software_only = pytest.mark.skipif(ON_HARDWARE, reason="it is about the software GPU")


def software_gpu():
    return {
        "VK_ICD_FILENAMES": str(build_folder() / "tests/ggml/software_gpu.json"),
        "GGML_VK_VISIBLE_DEVICES": "0",
        # A kernel takes seconds to compile, so all servers share them.
        "MESA_SHADER_CACHE_DIR": os.environ.get("MESA_SHADER_CACHE_DIR", str(build_folder())),
    }


def environment():
    if not ON_HARDWARE:
        return dict(os.environ) | software_gpu()
    # NVIDIA's Vulkan driver would compile its kernels again in each server's own home.
    return {"__GL_SHADER_DISK_CACHE_PATH": str(build_folder())} | dict(os.environ)


def distance(turn, other):
    """Over the tokens before two replies part, and over the best choices where they do."""
    gaps = []
    for mine, theirs in zip(turn.logprobs, other.logprobs, strict=True):
        gaps.append(abs(mine.top_logprobs[0].logprob - theirs.top_logprobs[0].logprob))
        if mine.token != theirs.token:
            break
        gaps.append(abs(mine.logprob - theirs.logprob))
    return max(gaps)


def check_answer(server, talk, turn, tolerance):
    cold = talk.ask(server, turn.messages, len(turn.messages), cache=False)
    assert distance(turn, cold) < tolerance


class GpuServer(Server):
    """Its cache is in `home`."""

    def __init__(self, model, home, settings=None, variables=None):
        given = {k: v for k, v in environment().items() if k.startswith(DRIVER_VARIABLES)}
        # Other tests' servers are kept from seeing a GPU, and no value of these means "all".
        wrapper = ["env", *(f"-u{name}" for name in HIDING_VARIABLES if name not in given)]
        settings = {"use.backend": BACKEND} | (settings or {})
        super().__init__(model, home, settings, given | (variables or {}), wrapper=wrapper)
        self.client = self.client.with_options(timeout=900)
