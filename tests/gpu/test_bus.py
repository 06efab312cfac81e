"""The server spares the bus: here the backend refuses whole rows, and exports that wait."""

import openai
import pytest

from support import gpu, tiny_models
from support.command import build_folder
from support.gpu import GpuServer

HEAD_SIZE = 64 if gpu.ON_HARDWARE else 32
DENSE = ({"architecture": "llama"}, "suffix", "no whole rows and no waiting")
# A drafter's own model gives its part of a page by the call that waits.
HYBRID = ({"architecture": "qwen35", "key_size": 32, "mtp": True}, "mtp", "no whole rows")


@gpu.slow
@pytest.mark.parametrize(("shape", "drafter", "fault"), [DENSE, HYBRID], ids=["dense", "hybrid"])
def test_replies_drafts_and_saved_pages_need_neither(shape, drafter, fault, tmp_path):
    model = tiny_models.write_folder(tmp_path / "tiny", head_size=HEAD_SIZE, **shape)
    settings = {
        "use.backend": "broken",
        "plugins.path": str(build_folder() / "tests/plugins/broken"),
        "model.weights": "as-stored",
        "use.drafter": drafter,
        f"plugin.{drafter}.adaptive": False,
        f"plugin.{drafter}.min_probability": 0,
        f"plugin.{drafter}.max_depth": 1,
    }
    variables = {
        "REPRISE_TEST_SOUND": str(build_folder() / f"lib/reprise/plugins/{gpu.BACKEND}.so"),
        "REPRISE_TEST_FAULT": fault,
    }

    def complete(server, prompt, **options):
        return server.client.with_options(max_retries=0).completions.create(
            model="tiny", prompt=prompt, max_tokens=12, seed=1, **options
        )

    def sample(server, prompt):
        reply = complete(server, prompt, temperature=0.8, logprobs=5, extra_body={"top_k": 20})
        assert reply.usage.completion_tokens > 1 and reply.reprise["warnings"] == []
        return reply.reprise

    with GpuServer(model, tmp_path, settings, variables) as server:
        report = sample(server, "0010" * 40)
        assert drafter != "mtp" or report["drafted"] > 0
        with pytest.raises(openai.InternalServerError, match="no row"):
            complete(server, "1", temperature=2, top_p=1, extra_body={"top_k": 0, "min_p": 0})
    with GpuServer(model, tmp_path, settings, variables) as server:
        report = sample(server, "0010" * 41)
        assert report["source"] == "disk" and report["reused"] >= 128
