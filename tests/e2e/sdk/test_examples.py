"""One example for each interface, built outside the checkout, and served with."""

import json

import pytest

from support import tiny_models
from support.plugins import check

NAMES = ["adder", "bf16", "bigram", "clip", "deepest", "mistral", "notebook", "s3fifo"]


@pytest.fixture(scope="session")
def mistral(tmp_path_factory):
    """The shared tiny model, under an architecture that only the example knows."""
    folder = tiny_models.write_folder(tmp_path_factory.mktemp("models") / "tiny", context=512)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "mistral"}))
    return folder


@pytest.fixture
def serve(start, examples):
    return lambda settings, **more: start({"plugins.path": [str(examples)]} | settings, **more)


def scores(server):
    request = {"prompt": list(range(20, 120)), "echo": True, "logprobs": 0, "max_tokens": 0}
    return server.post("/v1/completions", **request)["choices"][0]["logprobs"]["token_logprobs"][1:]


@pytest.mark.parametrize("name", NAMES)
def test_each_keeps_its_rules(name, examples, mistral, tmp_path):
    model = [f"--model={mistral}", f"--set=plugins.path={examples}"]
    found = check(tmp_path, examples / f"{name}.so", *model)
    assert found["passed"], found["broken"]


def test_the_backend_takes_one_op_and_the_family_gives_the_graph(serve, mistral, tiny):
    server = serve({"use.backend": "adder"}, model=mistral)
    assert "family mistral" in server.log() and "on adder (sums in a plain loop;" in server.log()
    assert scores(server) == scores(tiny)


def test_the_quantizer_rounds(serve, tiny):
    rounded = scores(serve({"use.kv": "bf16"}))
    assert rounded != scores(tiny)
    assert rounded == pytest.approx(scores(tiny), abs=0.2)


@pytest.mark.parametrize("policy", ["deepest", "s3fifo"])
def test_the_tier_the_policy_and_the_drafter_serve_a_conversation(policy, serve, talk, start):
    used = {"use.tiers": ["notebook"], "use.policy": policy, "use.drafter": "bigram"}
    server = serve(used | {"memory.cache": 0})
    talk.say(server, 200)
    turn = talk.append(server)
    assert turn.source == "notebook" and server.health()["requests"]["accepted"] > 0
    talk.check_answer(start(), turn)


def test_the_compressor_lets_a_conversation_pass_its_context(serve, talk):
    server = serve({"use.compressor": "clip", "plugin.clip.keep": 10})
    turns = [talk.say(server, 150) for _ in range(5)]
    assert "compressed" in [turn.reason for turn in turns] and turns[-1].prompt_tokens < 512
