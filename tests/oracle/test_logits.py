"""Our logits against transformers' in float32, and against llama.cpp's on quantized files."""

import json
import os
import shutil
from functools import cached_property

import pytest
import safetensors.torch
import tokenizers
import torch

from support import llama_cpp, real_models, reference_models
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

# The original length is short, so that the scaling acts within the text.
SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 256,
}
LLAMA3 = {"rope_parameters": {**SCALING, "rope_theta": 5e5}, "tie_word_embeddings": False}
GENERATED = {
    "llama3": {"model_type": "llama", "dtype": torch.bfloat16, "sharded": True, **LLAMA3},
    "qwen2": {"model_type": "qwen2", "dtype": torch.float16, "tie_word_embeddings": True},
    "qwen3": {"model_type": "qwen3", "dtype": torch.float32, "sharded": True, "head_dim": 128},
}
REAL = {"SmolLM2": real_models.smollm2, "SmolLM3": real_models.smollm3}
STORED_TYPES = dict.fromkeys(REAL, "BF16") | {"llama3": "BF16", "qwen2": "F16", "qwen3": "F32"}


def link_weights(source, target):
    (os.symlink if source.endswith(".safetensors") else shutil.copy)(source, target)


class Subject:
    """One model, with all that is made from it kept for the next test."""

    def __init__(self, name, scratch):
        self.name, self.scratch, self.text = name, scratch, sample_text()
        if name in GENERATED:
            self.folder = reference_models.generate(scratch / "model", **GENERATED[name])
        else:
            self.folder = REAL[name]()
        tokenizer = tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        self.tokens = tokenizer.encode(self.text).ids
        assert len(self.tokens) > 1000
        self.reference = reference_models.logits(self.folder, self.tokens)
        assert mean_entropy(self.reference) < 5  # a flat distribution has 10.8
        self._quantized = {}

    @cached_property
    def gguf(self):
        kind = STORED_TYPES[self.name]
        path = self.scratch / "model.gguf"
        pre = "smollm" if self.name == "qwen2" else None
        llama_cpp.convert(self.folder, path, "--outtype", kind.lower(), pre_tokenizer=pre)
        assert llama_cpp.matrix_types(path) == {kind}
        return path

    def quantized(self, kind):
        """The file, and llama.cpp's agreement on it."""
        if kind not in self._quantized:
            path = llama_cpp.quantize(self.gguf, kind)
            theirs = agreement(self.reference, llama_cpp.logits(path, self.text, self.tokens))
            self._quantized[kind] = path, theirs
        return self._quantized[kind]

    def ours(self, model, setting=AS_STORED):
        return agreement(self.reference, our_logits(model, self.tokens, setting))

    def changed(self, target, config=None, fill=None):
        """A copy with other `config` values. `fill` maps the ends of tensors' names to values."""
        shutil.copytree(self.folder, target, copy_function=shutil.copy if fill else link_weights)
        old = json.loads((target / "config.json").read_text())
        new = {key: value for key, value in (old | (config or {})).items() if value is not None}
        (target / "config.json").write_text(json.dumps(new))
        for ending, value in (fill or {}).items():
            for shard in target.glob("*.safetensors"):
                tensors = safetensors.torch.load(shard.read_bytes())
                for name in tensors:
                    if name.endswith(ending):
                        tensors[name] = torch.full_like(tensors[name], value)
                safetensors.torch.save_file(tensors, shard)
        return target


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    made = {}
    yield made
    for subject in made.values():
        shutil.rmtree(subject.scratch)


@pytest.fixture
def subject(name, subjects, tmp_path_factory):
    if name not in subjects:
        subjects[name] = Subject(name, tmp_path_factory.mktemp(name))
    return subjects[name]


@pytest.mark.parametrize("source", ["folder", "gguf"])
@pytest.mark.parametrize("name", STORED_TYPES)
def test_as_stored(subject, source, report):
    ours = subject.ours(getattr(subject, source))
    report(f"{ours} over {len(subject.tokens)} tokens")
    assert ours.kl < MAX_KL
    assert ours.same_top >= MIN_SAME_TOP


@pytest.mark.parametrize("name", ["llama3"])
def test_config_of_transformers_4(subject, tmp_path, report):
    config = {"rope_parameters": None, "rope_scaling": SCALING, "rope_theta": 5e5}
    ours = subject.ours(subject.changed(tmp_path / "model", config))
    report(ours)
    assert ours.kl < MAX_KL
    assert ours.same_top >= MIN_SAME_TOP


CONTROLS = {
    "SmolLM2": {"config": {"rope_theta": 5e4}},
    "SmolLM3": {"config": {"no_rope_layers": [1] * 36}},
    "llama3": {"config": {"rope_parameters": {"rope_type": "default", "rope_theta": 5e5}}},
    "qwen2": {"fill": {"k_proj.bias": 0}},
    "qwen3": {"fill": {"q_norm.weight": 1}},
}


@pytest.mark.parametrize("name", CONTROLS)
def test_control_breaks_the_bounds(name, subject, tmp_path, report):
    ours = subject.ours(subject.changed(tmp_path / "model", **CONTROLS[name]))
    report(ours)
    assert ours.kl > MAX_KL
    assert ours.same_top < MIN_SAME_TOP


def assert_as_close(ours, theirs, report):
    report(f"{ours}; llama.cpp {theirs}; ratio {ours.kl / theirs.kl:.2f}")
    assert ours.kl <= MAX_RATIO_TO_LLAMA_CPP * theirs.kl


@pytest.mark.parametrize(
    ("name", "kind", "types"),
    [
        ("SmolLM2", "Q8_0", "Q8_0"),
        ("SmolLM2", "Q4_0", "Q4_0"),
        ("qwen3", "Q8_0", "Q8_0"),
        ("qwen3", "Q4_0", "Q4_0"),
        ("qwen3", "Q5_0", "Q5_0"),
        ("qwen3", "Q5_1", "Q5_1"),
        ("qwen3", "Q4_K_M", "Q4_K+Q6_K"),
        ("qwen3", "Q5_K_M", "Q5_K+Q6_K"),
        ("qwen3", "Q6_K", "Q6_K"),
    ],
)
def test_quantized_file(subject, kind, types, report):
    path, theirs = subject.quantized(kind)
    assert llama_cpp.matrix_types(path) >= set(types.split("+"))
    assert_as_close(subject.ours(path), theirs, report)


@pytest.mark.parametrize(("weights", "kind"), [("q8", "Q8_0"), ("q4", "Q4_0")])
@pytest.mark.parametrize("name", ["SmolLM2", "qwen3"])
def test_quantized_at_load(subject, weights, kind, report):
    _, theirs = subject.quantized(kind)
    ours = subject.ours(subject.folder, f"model.weights={weights}")
    assert_as_close(ours, theirs, report)
    assert ours.kl > theirs.kl / 10  # or the setting did nothing
