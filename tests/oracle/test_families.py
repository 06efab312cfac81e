"""The families of tiny_families, at their real head sizes, against transformers in float32.

The text goes far past each window, index budget and original length.
"""

import json
import shutil
from functools import cached_property

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

from support import llama_cpp, tiny_models
from support.gguf_files import Contents
from support.logits import AS_STORED, MAX_KL, MIN_SAME_TOP, agreement, mean_entropy, our_logits
from support.tiny_families import REAL_HEADS

TOKENS = 700
MAX_MEDIAN_KL = 1e-5


def _with_vision_config(folder):
    """Glimmer has no class for text alone."""
    text = json.loads((folder / "config.json").read_text())
    vision = {
        "num_hidden_layers": 1,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_attention_heads": 2,
    }
    whole = {
        "model_type": "muse_glimmer",
        "architectures": text.pop("architectures"),
        "text_config": text,
        "vision_config": vision,
        "tie_word_embeddings": False,
    }
    (folder / "config.json").write_text(json.dumps(whole))
    weights = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    moved = {name.replace("model.", "model.language_model."): weights[name] for name in weights}
    safetensors.numpy.save_file(moved, folder / "model.safetensors", metadata={"format": "pt"})


class Subject:
    def __init__(self, scratch, family):
        self.scratch, self.family = scratch, family
        self.folder = tiny_models.write_folder(
            scratch / "model", family, hidden=128, **REAL_HEADS[family]
        )
        if family == "glimmer":
            _with_vision_config(self.folder)
        # With some end tokens among them, after which Qwen4's n-grams start anew.
        self.tokens = (
            np.random.default_rng(0).integers(len(tiny_models.TOKENS), size=TOKENS).tolist()
        )
        self.tokens[50:300:70] = [tiny_models.TOKEN_IDS["<|im_end|>"]] * 4
        [name] = transformers.AutoConfig.from_pretrained(self.folder).architectures
        self.model, loading = getattr(transformers, name).from_pretrained(
            self.folder, dtype=torch.float32, output_loading_info=True, attn_implementation="eager"
        )
        assert not [key for key in loading["missing_keys"] if "vision" not in key]
        assert not loading["unexpected_keys"]
        with torch.no_grad():
            self.reference = (
                self.model(torch.tensor([self.tokens]), use_cache=False).logits[0].numpy()
            )
        assert mean_entropy(self.reference) < 5.2  # a flat distribution has 5.8

    @cached_property
    def saved(self):
        """As transformers writes its own."""
        folder = shutil.copytree(
            self.folder, self.scratch / "saved", ignore=shutil.ignore_patterns("model.*")
        )
        self.model.save_pretrained(folder)
        return folder

    @cached_property
    def gguf(self):
        options = ["--no-mtp"] * self.family.startswith(("qwen", "glm"))
        options += ["--fuse-qkv"] * (self.family == "gemma4-e")
        return llama_cpp.convert(
            self.folder,
            self.scratch / "model.gguf",
            "--outtype",
            "f32",
            *options,
            vocabulary_of=tiny_models.write_gguf(self.scratch / "vocabulary.gguf"),
        )

    def ours(self, model, *settings):
        return agreement(self.reference, our_logits(model, self.tokens, *settings))


@pytest.fixture(scope="module", params=REAL_HEADS)
def subject(request, tmp_path_factory):
    scratch = tmp_path_factory.mktemp(request.param)
    yield Subject(scratch, request.param)
    shutil.rmtree(scratch)


@pytest.mark.parametrize("source", ["folder", "saved", "gguf"])
def test_as_stored(subject, source, report):
    ours = subject.ours(getattr(subject, source), AS_STORED)
    report(f"{ours}, median {ours.median_kl:.2g}")
    assert ours.kl < MAX_KL
    assert ours.median_kl < MAX_MEDIAN_KL
    assert ours.same_top >= MIN_SAME_TOP


# How Ollama's library spells what the converter writes. None leaves a setting out.
OLLAMA = {
    "gpt-oss": {
        "gpt-oss": "gptoss",
        "attn_output": "attn_out",
        "attn_sinks.weight": "attn_sinks",
        "post_attention_norm": "ffn_norm",
        "rope.scaling.type": None,
        "yarn_truncate": None,
    },
    "glm": {"deepseek2": "glm4moelite", "_mla": None},
    "ministral3": {
        "yarn_log_multiplier": "mscale_all_dim",
        "yarn_beta": "beta",
        "attention.temperature_scale": "rope.scaling_beta",
    },
    "gemma4-experts": {"ffn_down_exps.scale": "ffn_gate_inp.per_expert_scale"},
    "qwen3-next": {"qwen3next": "qwen35moe", "ssm_dt.bias": "ssm_dt"},
}


@pytest.mark.parametrize("subject", OLLAMA, indirect=True)
def test_ollamas_names_give_the_same_bits(subject, tmp_path):
    model = Contents(subject.gguf)
    for old, new in OLLAMA[subject.family].items():
        model.rename(old, new)
    renamed = our_logits(model.write(tmp_path / "blob"), subject.tokens)
    assert np.array_equal(renamed, our_logits(subject.gguf, subject.tokens))


# Each changes the one setting that only a long text shows.
CONTROLS = {
    "qwen4": lambda config: config.update(indexer_budget=124),
    "glm": lambda config: config["rope_parameters"].update(rope_theta=9000),
    "ministral3": lambda config: config["rope_parameters"].update(llama_4_scaling_beta=0.05),
    "qwen3-next": lambda config: config["rope_parameters"].update(rope_theta=8000),
}


def test_a_small_change_breaks_the_bound(subject, tmp_path, report):
    folder = shutil.copytree(subject.folder, tmp_path / "changed")
    whole = json.loads((folder / "config.json").read_text())
    config = whole.get("text_config", whole)
    if "sliding_window" in config:
        config["sliding_window"] -= 1
    else:
        CONTROLS[subject.family](config)
    (folder / "config.json").write_text(json.dumps(whole))
    ours = subject.ours(folder, AS_STORED)
    report(f"{ours}, median {ours.median_kl:.2g}")
    assert ours.median_kl > MAX_MEDIAN_KL
