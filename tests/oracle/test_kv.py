"""The KV quantizers on real weights, which stay floats, so that only the cache differs."""

import json
from types import SimpleNamespace

import gguf
import pytest
import tokenizers

from support import llama_cpp, real_models, reference_models
from support.logits import AS_STORED, MAX_KL, agreement, our_logits, sample_text


@pytest.fixture(scope="module")
def smollm2(tmp_path_factory):
    folder = real_models.smollm2()
    config = json.loads((folder / "config.json").read_text())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    tokens = (
        tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(sample_text()).ids
    )
    file = tmp_path_factory.mktemp("kv") / "model.gguf"
    yield SimpleNamespace(
        file=llama_cpp.convert(folder, file, "--outtype", "bf16"),
        tokens=tokens,
        reference=reference_models.logits(folder, tokens),
        cached_values=2 * config["num_hidden_layers"] * config["num_key_value_heads"] * head_size,
    )
    file.unlink()


@pytest.mark.parametrize(("kv", "layout"), [("q8", "q8_0"), ("q4", "q4_0")])
def test_against_the_same_layout_in_llama_cpp(kv, layout, smollm2, report):
    file, tokens, reference = smollm2.file, smollm2.tokens, smollm2.reference
    theirs = agreement(reference, llama_cpp.logits(file, sample_text(), tokens, cache=layout))
    ours = agreement(reference, our_logits(file, tokens, AS_STORED, f"use.kv={kv}"))
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[layout.upper()]]
    report(
        f"{smollm2.cached_values // block_values * block_bytes} bytes a token "
        f"({2 * smollm2.cached_values} in 16 bits); {ours}; llama.cpp {theirs}; "
        f"ratio {ours.kl / theirs.kl:.2f}, over {len(tokens)} tokens"
    )
    assert ours.kl > theirs.kl / 10  # or the setting did nothing
    assert ours.kl <= (theirs.kl if kv == "q4" else MAX_KL)


def test_keys_need_the_bits(smollm2, report):
    losses = {}
    for kv in ("q8", "q8/q4", "q4/q8", "q4"):
        ours = our_logits(smollm2.file, smollm2.tokens, AS_STORED, f"use.kv={kv}")
        losses[kv] = agreement(smollm2.reference, ours).kl
    report(", ".join(f"{kv}: KL {loss:.2g}" for kv, loss in losses.items()))
    assert losses["q8"] < losses["q8/q4"] < min(losses["q4/q8"], losses["q4"]) / 3
