"""A real model, and the parts of a hybrid one, against cpu."""

import numpy as np
from tokenizers import Tokenizer

from support import gpu, picture_feeds, real_models, tiny_models
from support.gpu import GpuServer
from support.logits import agreement, our_logits, sample_text
from support.talk import Talk

pytestmark = gpu.slow


def smollm2():
    folder = real_models.smollm2()
    return folder, Tokenizer.from_file(str(folder / "tokenizer.json")).compile()


def test_smollm2_agrees_with_cpu(on_gpu):
    folder, tokenizer = smollm2()
    tokens = tokenizer.encode(sample_text()).ids[: 1024 if gpu.ON_HARDWARE else 96]
    found = agreement(
        our_logits(folder, tokens, "use.backend=cpu"), our_logits(folder, tokens, on_gpu)
    )
    print(f"SmolLM2-135M on {gpu.BACKEND}, {len(tokens)} tokens: {found}")
    assert 0 < found.kl < 0.01


def test_smollm2_reads_only_what_is_new_also_after_a_restart(tmp_path):
    folder, tokenizer = smollm2()
    talk = Talk(tokenizer, system="Count.")
    settings = {"use.drafter": "off", "model.context": 512}
    with GpuServer(folder, tmp_path, settings) as server:
        talk.say(server, 3)
        assert talk.append(server, 3).source == "resident"
    with GpuServer(folder, tmp_path, settings) as server:
        assert talk.append(server, 3).source == "disk"


def test_a_vision_tower_agrees_with_cpu(on_gpu, tmp_path):
    model = tiny_models.write_folder(tmp_path / "model", "qwen35", vision=True)
    pixels = np.random.default_rng(0).integers(0, 256, (32, 48, 3))
    wanted = picture_feeds.encode(model, pixels, "use.backend=cpu")
    # The tower's heads are too small for some cards.
    fallback = f"plugin.{gpu.BACKEND}.attention_on_cpu={str(gpu.ON_HARDWARE).lower()}"
    found = picture_feeds.encode(model, pixels, on_gpu, fallback)
    assert 0 < np.linalg.norm(found - wanted) < 0.03 * np.linalg.norm(wanted)
