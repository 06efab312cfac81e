"""The example plugin builds from a copy of the SDK alone, and the server uses it."""

import shutil
import subprocess
from pathlib import Path

import pytest

SDK = Path(__file__).parents[2] / "sdk"


def test_example_quantizer_is_built_and_used(start, tiny, tmp_path):
    sdk = shutil.copytree(SDK, tmp_path / "sdk")
    build = tmp_path / "build"
    source = ["-S", sdk / "examples" / "bf16", f"-DReprise_DIR={sdk / 'cmake'}"]
    subprocess.run(["cmake", "-G", "Ninja", *source, "-B", build], check=True)
    subprocess.run(["cmake", "--build", build], check=True)

    def scores(server):
        request = {"prompt": list(range(20, 120)), "echo": True, "logprobs": 0, "max_tokens": 0}
        reply = server.post("/v1/completions", **request)
        return reply["choices"][0]["logprobs"]["token_logprobs"][1:]

    rounded = scores(start({"plugins.path": [str(build)], "use.kv": "bf16"}))
    assert rounded != scores(tiny)
    assert rounded == pytest.approx(scores(tiny), abs=0.2)
