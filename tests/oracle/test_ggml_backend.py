"""The backend in tests/unit/ggml, which shares no kernel and no memory layout with `cpu`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import tiny_models
from support.command import build_folder
from support.logits import AS_STORED, MIN_SAME_TOP, agreement, our_logits
from support.server import Server, run, set_flags


def draw(seed, count):
    return np.random.default_rng(seed).integers(0, 256, count).tolist()


@pytest.fixture(scope="module")
def on_ggml():
    folder = build_folder() / "tests/plugins/ggml"
    if not (folder / "ggml.so").exists():
        pytest.skip("the ggml backend is not built; ./run test --full builds it, given micromamba")
    return {"plugins.path": [str(folder)], "use.backend": "ggml"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.write_folder(tmp_path_factory.mktemp("model"), "qwen3", head_size=32)


@pytest.fixture
def server(model, on_ggml, tmp_path):
    with Server(model, tmp_path, on_ggml | {"model.weights": "as-stored"}) as server:
        assert "ggml's CPU device" in server.log()
        yield server


@pytest.fixture
def ask(server, model):
    def complete(prompt):
        """The tokens so far and the report, once the reply has been scored again on `cpu`."""
        letters = {letter: 100 for letter in b"ABCDEFG"}  # each is one token
        options = {"max_tokens": 24, "seed": 1, "logprobs": 0, "logit_bias": letters}
        reply = server.post("/v1/completions", prompt=prompt, **options)
        [choice] = reply["choices"]
        written = list(choice["text"].encode())
        rows = our_logits(model, prompt + written, AS_STORED)[len(prompt) - 1 : -1]
        scores = rows[range(24), written] - np.log(np.exp(rows).sum(axis=1))
        assert choice["logprobs"]["token_logprobs"] == pytest.approx(scores, abs=0.03)
        return prompt + written, reply["reprise"]

    return complete


def test_it_agrees_with_cpu(model, on_ggml, report):
    tokens = draw(0, 1000)
    settings = [flag.removeprefix("--set=") for flag in set_flags(on_ggml)]
    reference = our_logits(model, tokens, AS_STORED)
    found = agreement(reference, our_logits(model, tokens, AS_STORED, *settings))
    report(found)
    assert 0 < found.kl < 1e-4
    assert found.same_top >= MIN_SAME_TOP


def test_a_second_turn_reads_only_its_tail(ask):
    first, _ = ask(draw(1, 300))
    _, second = ask(first + draw(2, 20))
    assert second["read"] <= 21  # the reply's last token was never fed


def test_a_fork_leaves_its_source_whole(ask):
    first, _ = ask(draw(1, 700))
    _, fork = ask(first[:600] + draw(2, 20))
    assert 600 - 256 <= fork["reused"] <= 600
    _, again = ask(first + draw(3, 20))
    assert again["read"] <= 21


def test_concurrent_requests(ask):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(ask, [draw(seed, 400 + 150 * seed) for seed in range(4)]))
    assert [report["read"] for _, report in results] == [400, 550, 700, 850]


@pytest.mark.parametrize(
    ("write", "architecture", "settings", "words"),
    [
        (tiny_models.write_folder, "qwen3", {"use.kv": "q8"}, "no KV quantizer"),
        (tiny_models.write_folder, "qwen35", {}, "no attribute gain_offset"),
        (tiny_models.write_gguf, "qwen35", {}, "no op convolution"),
    ],
)
def test_it_refuses_by_name(write, architecture, settings, words, on_ggml, tmp_path):
    model = write(tmp_path / "model", architecture, head_size=32)
    result = run(tmp_path, "serve", model, "--port", "0", *set_flags(on_ggml | settings))
    assert result.returncode == 1
    assert "backend ggml cannot run this model" in result.stderr and words in result.stderr
