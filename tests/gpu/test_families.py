"""Each family against cpu, far past its window, its budget of blocks and its original length."""

import re

import numpy as np
import pytest
from tokenizers import Tokenizer

from support import gpu, tiny_models
from support.gpu import TOLERANCES, GpuServer, check_answer
from support.logits import AS_STORED, MAX_KL, agreement, our_logits
from support.server import Server
from support.talk import Talk
from support.tiny_families import FAMILIES, REAL_HEADS

pytestmark = [gpu.slow, pytest.mark.parametrize("family", FAMILIES)]

LENGTH = 1500 if gpu.ON_HARDWARE else 330
# The heads of these models are too small for some cards.
FALLBACK = {f"plugin.{gpu.BACKEND}.attention_on_cpu": gpu.ON_HARDWARE}
# Rounding gives a few tokens another expert or block, and a bound on each token cannot allow for
# that. So both experts are always chosen, and one block is a small part of those that are.
STEADY = {name: {"experts": 2} for name in ("gemma4-experts", "glm", "gpt-oss", "qwen3-next")} | {
    "qwen4": {"experts": 2, "budget": 1024 if gpu.ON_HARDWARE else 256}
}


def agreement_with_cpu(folder, family, options, on_gpu):
    model = tiny_models.write_folder(folder, family, hidden=128, **REAL_HEADS[family] | options)
    tokens = np.random.default_rng(0).integers(300, size=LENGTH).tolist()
    fallback = (f"{key}={str(value).lower()}" for key, value in FALLBACK.items())
    found = agreement(
        our_logits(model, tokens, AS_STORED, "use.backend=cpu"),
        our_logits(model, tokens, AS_STORED, on_gpu, *fallback),
    )
    print(f"{family} {options} on {gpu.BACKEND}: {found}")
    return found


def test_logits_agree_with_cpu(family, on_gpu, tmp_path):
    # Of four experts, rounding gives gpt-oss's twentieth token others, which all later ones feel.
    options = {"experts": 2} if family == "gpt-oss" else {}
    found = agreement_with_cpu(tmp_path / "choosing", family, options, on_gpu)
    if not gpu.ON_HARDWARE or family not in STEADY:
        assert 0 < found.kl < MAX_KL
        return
    # A card's 16-bit products tip so many choices that those decide the mean. With nothing to
    # choose, it must be far closer.
    assert 0 < found.median_kl < MAX_KL
    options = {"experts": 2} | ({"budget": 2048} if family == "qwen4" else {})
    assert 0 < agreement_with_cpu(tmp_path / "steady", family, options, on_gpu).kl < MAX_KL / 10


def test_a_turn_is_warm_also_after_a_restart(family, tmp_path, tmp_path_factory):
    model = tiny_models.write_folder(tmp_path / "tiny", family, **STEADY.get(family, {}))
    talk = Talk(Tokenizer.from_file(str(model / "tokenizer.json")).compile())
    talk.messages.append({"role": "system", "content": talk.digits(LENGTH)})
    common = {"model.weights": "as-stored", "model.context": 2048, "use.drafter": "off"}
    with Server(model, tmp_path_factory.mktemp("cpu"), common | {"use.backend": "cpu"}) as cpu:
        with GpuServer(model, tmp_path, common | FALLBACK) as server:
            assert gpu.ON_HARDWARE or "on the CPU:" not in server.log()
            talk.say(server)
            turn = talk.append(server)
            assert turn.source == "resident"
            check_answer(cpu, talk, turn, TOLERANCES["off"])
        with GpuServer(model, tmp_path, common | FALLBACK) as server:
            turn = talk.append(server)
            assert turn.source == "disk"
            check_answer(cpu, talk, turn, TOLERANCES["off"])


def test_a_card_that_is_too_small_for_its_layers(family, tmp_path, tmp_path_factory):
    """The prompt's first step visits the card, and the rest is computed on the CPU."""
    options = STEADY.get(family, {}) | {"context": 1 << 20}
    model = tiny_models.write_folder(tmp_path / "tiny", family, **options)
    talk = Talk(Tokenizer.from_file(str(model / "tokenizer.json")).compile())
    talk.messages.append({"role": "system", "content": talk.digits(270)})
    common = {"model.weights": "as-stored", "model.context": 512, "use.drafter": "off"}
    small = {f"plugin.{gpu.BACKEND}.memory": "48M", f"plugin.{gpu.BACKEND}.kv_room": 1 << 20}
    with (
        Server(model, tmp_path_factory.mktemp("cpu"), common | {"use.backend": "cpu"}) as cpu,
        GpuServer(model, tmp_path, common | FALLBACK | small) as server,
    ):
        assert re.search("on the CPU: .* of layers 0 to", server.log())
        talk.say(server)
        check_answer(cpu, talk, talk.append(server), TOLERANCES["off"])
