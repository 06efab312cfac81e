"""The reference backend, built from the installed tree alone."""

import numpy as np
import pytest

from support import tiny_models
from support.gguf_files import Contents
from support.logits import AS_STORED, agreement, our_logits
from support.plugins import check
from support.tiny_families import FAMILIES
from support.weight_types import decoded, every_type, random_blocks

TOKENS = np.random.default_rng(0).integers(300, size=70).tolist()


@pytest.fixture
def on_reference(examples):
    chosen = [f"plugins.path={examples}", "use.backend=reference", AS_STORED]
    return lambda model, *settings: our_logits(model, TOKENS, *chosen, *settings)


def test_it_keeps_every_rule_but_those_for_windows_and_shortlists(examples, tmp_path):
    found = check(tmp_path, examples / "reference.so")
    assert found["passed"], found["broken"]
    untried = [it for it, why in found["skipped"].items() if "--model" not in why]
    assert [it for it in untried if "window" not in it and "shortlist" not in it] == []


@pytest.mark.parametrize("family", ["llama", "qwen35", *FAMILIES])
def test_every_family_gives_the_logits_of_cpu(family, on_reference, tmp_path):
    model = tiny_models.write_folder(tmp_path, family)
    assert agreement(on_reference(model), our_logits(model, TOKENS, AS_STORED)).median_kl < 1e-5


@pytest.mark.parametrize("kv", ["q8/q4", "q4/q8", "off/q4", "q4/off", "bf16/q4", "q4/bf16"])
@pytest.mark.parametrize("family", ["llama", "gemma4-e", "qwen4"])
def test_keys_and_values_are_rounded_as_on_cpu(family, kv, examples, on_reference, tmp_path):
    """A code that tips over changes later layers, so the two are only far nearer than the loss."""
    model = tiny_models.write_folder(tmp_path, family, head_size=32)
    wanted = on_reference(model, f"use.kv={kv}")
    got = our_logits(model, TOKENS, AS_STORED, f"plugins.path={examples}", f"use.kv={kv}")
    loss = agreement(wanted, our_logits(model, TOKENS, AS_STORED)).median_kl
    assert agreement(wanted, got).median_kl < loss / 5


@every_type
def test_the_sdk_decodes_as_the_gguf_package_does(kind, on_reference, tmp_path):
    sizes = {"layers": 1, "hidden": 512, "feed_forward": 32}
    model = Contents(tiny_models.write_gguf(tmp_path / "floats.gguf", "qwen3", **sizes))
    shape = model.tensors["output.weight"].data.shape
    blocks = random_blocks(np.random.default_rng(1), kind, shape)
    logits = []
    for head in (blocks, decoded(blocks)):
        model.tensors["output.weight"] = head
        logits.append(on_reference(model.write(tmp_path / "changed.gguf")))
    assert np.array_equal(*logits)


@pytest.mark.parametrize("family", ["llama", "qwen35"])
def test_it_serves_with_the_same_bits_cached_or_cold(family, examples, start, talk, tmp_path):
    model = tiny_models.write_folder(tmp_path, family, head_size=32, context=1024)
    chosen = {"plugins.path": [str(examples)], "use.backend": "reference", "use.kv": "q8/q4"}
    server = start(chosen | {"memory.cache": 0}, model)
    assert "on reference (plain loops in doubles)" in server.log()
    talk.say(server, 200)
    turn = talk.append(server)
    assert turn.reused > 200
    talk.check_answer(start(chosen | {"use.drafter": "off", "use.tiers": []}, model), turn)
