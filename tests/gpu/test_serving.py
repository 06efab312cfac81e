"""The cache's promises on a GPU. Its scores are close to those of cpu, not equal."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from tokenizers import Tokenizer

from support import gpu, tiny_models
from support.gpu import TOLERANCES, GpuServer, check_answer
from support.server import Server
from support.talk import Talk

# CUDA has no attention for smaller heads, and a software GPU is slow to compile it for larger ones.
HEAD_SIZE = 64 if gpu.ON_HARDWARE else 32
MODELS = {
    "dense": {"architecture": "llama"},
    "hybrid": {"architecture": "qwen35", "key_size": 32, "mtp": True},
    "experts": {"architecture": "qwen3", "experts": 4},
}
QUICK = [("dense", "q4"), ("hybrid", "off")]
CASES = [
    pytest.param(name, kv, marks=[] if (name, kv) in QUICK else gpu.slow)
    for name in MODELS
    for kv in TOLERANCES
    if name != "experts" or kv == "off"
]


def write(path, name, **options):
    model = tiny_models.write_folder(path / "tiny", head_size=HEAD_SIZE, **MODELS[name], **options)
    return model, Tokenizer.from_file(str(model / "tokenizer.json")).compile()


@pytest.mark.parametrize(("name", "kv"), CASES)
def test_appends_drafts_and_a_restart(name, kv, tmp_path, tmp_path_factory):
    model, tokenizer = write(tmp_path, name)
    drafter = "mtp" if name == "hybrid" else "suffix"
    common = {"use.kv": kv, "model.weights": "as-stored"}
    drafting = {"use.drafter": drafter} | {
        f"plugin.{drafter}.{key}": value
        for key, value in {"adaptive": False, "min_probability": 0, "max_depth": 1}.items()
    }
    talk = Talk(tokenizer, alphabet="01")
    with Server(model, tmp_path_factory.mktemp("cpu"), common | {"use.backend": "cpu"}) as cpu:

        def check(server, turn):
            """cpu rounds to 4 bits in another way, and beside 8-bit keys CUDA rounds queries too.
            tests/unit/plugins/ggml compares those with cpu."""
            is_own = "q4" in kv or (kv == "q8" and gpu.BACKEND == "cuda")
            check_answer(server if is_own else cpu, talk, turn, TOLERANCES[kv])

        with GpuServer(model, tmp_path, common | drafting) as server:
            assert "not exact" in server.log() and "on the CPU:" not in server.log()
            talk.messages.append({"role": "system", "content": "0010" * 20})
            talk.say(server)
            check(server, talk.append(server))
        counts = re.findall(r"accepted (\d+) of (\d+) drafts", server.log())
        accepted, drafted = (sum(int(pair[i]) for pair in counts) for i in (0, 1))
        assert accepted < drafted and (accepted > 0 or drafter == "mtp")
        with GpuServer(model, tmp_path, common | {"use.drafter": "off"}) as server:
            turn = talk.append(server)
            assert turn.source == "disk"
            check(server, turn)


@gpu.slow
@pytest.mark.parametrize("name", ["dense", "hybrid"])
def test_conversations_at_once_on_a_card_that_is_too_small(name, tmp_path, tmp_path_factory):
    model, tokenizer = write(tmp_path, name, context=1 << 20)
    common = {"model.weights": "as-stored"}
    settings = common | {
        f"plugin.{gpu.BACKEND}.memory": "16M",
        f"plugin.{gpu.BACKEND}.kv_room": 1 << 20,
        "model.context": 512,
        "use.drafter": "off",
    }
    talks = [Talk(tokenizer, seed, system="7" * 150) for seed in range(3)]
    with (
        Server(model, tmp_path_factory.mktemp("cpu"), common | {"use.backend": "cpu"}) as cpu,
        GpuServer(model, tmp_path, settings) as server,
        ThreadPoolExecutor(3) as pool,
    ):
        assert "on the CPU: the embedding table, the weights of layers 0 to" in server.log()
        assert "the part on the CPU" in server.log()
        list(pool.map(lambda talk: talk.say(server, 60), talks))
        turns = pool.map(lambda talk: talk.append(server, after_a_branch=True), talks)
        for talk, turn in zip(talks, turns, strict=True):
            check_answer(cpu, talk, turn, TOLERANCES["off"])


@gpu.slow
@gpu.software_only
def test_a_card_that_runs_out_of_memory_fails_only_the_request_that_cannot_fit(tmp_path):
    """The pool starts with 4,096 tokens. Forks copy, so they fill it at little cost."""
    model, _ = write(tmp_path, "dense", context=8192, layers=1)
    full = tmp_path / "full"
    start = [1 + index % 50 for index in range(1500)]
    settings = {"use.drafter": "off", "cache.persist_every": "0s"}
    with GpuServer(model, tmp_path, settings, {"SOFTWARE_GPU_FULL": str(full)}) as server:

        def ask(ending):
            body = {"prompt": start + ending, "max_tokens": 4, "ignore_eos": True}
            return server.request("POST", "/v1/completions", body)

        def read(reply):
            assert reply.status == 200, reply.body
            return reply.json()["reprise"]["read"]

        assert read(ask([60])) == 1501
        full.write_bytes(bytes(100_000))  # Enough for ggml's temporaries, but for no larger pool.
        hopeless = [70] * 2700
        with ThreadPoolExecutor(4) as pool:
            *others, failed = pool.map(ask, [[61] * 40, [62] * 40, [63] * 40, hopeless])
        assert failed.status == 500 and "out of memory" in failed.json()["error"]["message"]
        assert all(read(it) < 40 + 128 for it in others)
        assert read(ask([64])) <= 128
        full.unlink()
        assert read(ask(hopeless)) < 400
        assert server.health()["requests"]["failed"] == 1


@gpu.slow
@gpu.software_only
def test_a_step_without_memory_for_temporaries_harms_no_later_one(tmp_path, tmp_path_factory):
    """ggml takes them in the middle of the first graph that needs them."""
    model, _ = write(tmp_path, "dense", context=8192, layers=1)
    full = tmp_path / "full"
    settings = {"use.drafter": "off"}
    body = {"prompt": [1 + index % 50 for index in range(520)], "max_tokens": 1, "logprobs": 1}

    def best_score(server):
        scores = server.post("/v1/completions", **body)["choices"][0]["logprobs"]
        return max(scores["top_logprobs"][0].values())

    with (
        Server(model, tmp_path_factory.mktemp("cpu"), {"use.backend": "cpu"}) as cpu,
        GpuServer(model, tmp_path, settings, {"SOFTWARE_GPU_FULL": str(full)}) as server,
    ):
        server.post("/v1/completions", prompt=[60], max_tokens=1)
        full.touch()
        failed = server.request("POST", "/v1/completions", body)
        assert failed.status == 500 and "out of memory" in failed.json()["error"]["message"]
        full.unlink()
        assert best_score(server) == pytest.approx(best_score(cpu), abs=TOLERANCES["off"])
