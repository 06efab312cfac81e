"""Generated Qwen3.5 models against transformers in float32, with the dense families' bounds."""

import shutil
from functools import cache, cached_property

import numpy as np
import pytest
import tokenizers

from support import llama_cpp, reference_models
from support.gguf_files import Contents, Tensor
from support.logits import (
    AS_STORED,
    MAX_KL,
    MAX_RATIO_TO_LLAMA_CPP,
    MIN_SAME_TOP,
    agreement,
    mean_entropy,
    our_logits,
    sample_text,
)


class Subject:
    """One model, with all that is made from it kept for the next test."""

    def __init__(self, scratch, as_published):
        self.scratch, self.as_published = scratch, as_published
        self.folder = reference_models.generate_hybrid(scratch / "model", as_published)
        tokenizer = tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        self.tokens = tokenizer.encode(sample_text()).ids
        assert len(self.tokens) > 1000
        self.reference = reference_models.logits(self.folder, self.tokens)
        assert mean_entropy(self.reference) < 5  # a flat distribution has 10.8
        self.quantized = cache(self._quantize)

    @cached_property
    def fused(self):
        options = ["bf16", "--fuse-qkv"] if self.as_published else ["f32", "--no-mtp"]
        target = self.scratch / "fused.gguf"
        return llama_cpp.convert(self.folder, target, "--outtype", *options, pre_tokenizer="smollm")

    @cached_property
    def unfused(self):
        """As older converters write it."""
        model = Contents(self.fused)
        model.split(
            "attn_qkv_gate", "attn_qkv", "attn_gate", model.settings["qwen35.ssm.inner_size"]
        )
        value_heads = model.settings["qwen35.ssm.time_step_rank"]
        model.split("ssm_beta_alpha", "ssm_beta", "ssm_alpha", value_heads)
        return model.write(self.scratch / "unfused.gguf")

    def _quantize(self, kind):
        """The file, and llama.cpp's agreement on it."""
        path = llama_cpp.quantize(self.unfused, kind)
        return path, agreement(self.reference, llama_cpp.logits(path, sample_text(), self.tokens))

    def ours(self, model, setting=AS_STORED):
        return agreement(self.reference, our_logits(model, self.tokens, setting))


@pytest.fixture(scope="module")
def text_only(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("text_only")
    yield Subject(scratch, as_published=False)
    shutil.rmtree(scratch)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("published")
    yield Subject(scratch, as_published=True)
    shutil.rmtree(scratch)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("text_only", "folder"),
        ("text_only", "fused"),
        ("text_only", "unfused"),
        ("published", "folder"),
        ("published", "fused"),
    ],
)
def test_as_stored(name, source, request, report):
    subject = request.getfixturevalue(name)
    ours = subject.ours(getattr(subject, source))
    report(f"{ours} over {len(subject.tokens)} tokens")
    assert ours.kl < MAX_KL
    assert ours.same_top >= MIN_SAME_TOP


def test_the_published_form_has_what_it_is_meant_to_test(published):
    model = Contents(published.fused)
    assert model.settings["qwen35.nextn_predict_layers"] == 1
    assert {"blk.3.attn_qkv.weight", "blk.5.nextn.eh_proj.weight"} <= set(model.tensors)


# Each changes one setting, or one small tensor of one layer.
CONTROLS = {
    "slow heads forget within 100 tokens": ("blk.4.ssm_a", lambda rates: np.minimum(rates, -0.01)),
    "value heads out of order": ("blk.0.ssm_dt.bias", lambda biases: biases[::-1].copy()),
    "a norm without its gains": ("blk.3.attn_q_norm.weight", np.ones_like),
    "another rope base": ("qwen35.rope.freq_base", lambda base: base / 2),
}


@pytest.mark.parametrize("control", CONTROLS)
def test_control_breaks_the_bounds(control, text_only, tmp_path, report):
    name, change = CONTROLS[control]
    model = Contents(text_only.fused)
    if name in model.settings:
        model.settings[name] = change(model.settings[name])
    else:
        model.tensors[name] = Tensor(change(model.tensors[name].data))
    ours = text_only.ours(model.write(tmp_path / "changed.gguf"))
    report(ours)
    assert ours.kl > MAX_KL
    assert ours.same_top < MIN_SAME_TOP


@pytest.mark.parametrize(("kind", "weights"), [("Q8_0", None), ("Q4_K_M", None), ("Q8_0", "q8")])
def test_quantized(kind, weights, text_only, report):
    """llama.cpp's file, or the folder quantized at load."""
    path, theirs = text_only.quantized(kind)
    if weights:
        ours = text_only.ours(text_only.folder, f"model.weights={weights}")
    else:
        ours = text_only.ours(path)
    report(f"{ours}; llama.cpp {theirs}; ratio {ours.kl / theirs.kl:.2f}")
    assert theirs.kl / 10 < ours.kl <= MAX_RATIO_TO_LLAMA_CPP * theirs.kl
