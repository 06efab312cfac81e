"""What families must do with a checkpoint's settings and layout. tests/oracle has the logits."""

import json
import re

import numpy as np
import pytest
import safetensors.numpy

from support import tiny_models
from support.gguf_files import Contents
from support.logits import AS_STORED, agreement, our_logits
from support.server import Server
from support.tiny_families import FAMILIES

TOKENS = np.random.default_rng(0).integers(300, size=90).tolist()


def change_config(folder, change):
    path = folder / "config.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    return folder


def refusal(model):
    with pytest.raises(AssertionError) as failure:
        our_logits(model, TOKENS[:2])
    return str(failure.value)


@pytest.mark.parametrize("family", ["llama", "qwen3", "qwen35", *FAMILIES])
@pytest.mark.parametrize(
    "setting",
    [
        {"attn_logit_softcapping": 50.0},
        {"residual_multiplier": 0.22},
        {"hidden_activation": "relu2"},
        {"layer_types": ["chunked_attention"] * 6},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_a_setting_that_would_change_the_graph_stops_the_start_by_name(family, setting, tmp_path):
    folder = change_config(tiny_models.write_folder(tmp_path, family), lambda old: old | setting)
    assert f"setting {next(iter(setting))} = " in refusal(folder)


@pytest.mark.parametrize(
    ("family", "setting"),
    [
        ("llama", {"final_logit_softcapping": 30.0}),
        ("glm", {"n_group": 8}),
        ("glm", {"sliding_window": 64}),
        ("gemma4", {"use_bidirectional_attention": "all"}),
        ("qwen4", {"output_gate_type": "tanh"}),
        ("ministral3", {"sliding_window": 64}),
    ],
)
def test_so_does_one_that_other_families_take(family, setting, tmp_path):
    folder = change_config(tiny_models.write_folder(tmp_path, family), lambda old: old | setting)
    assert f"setting {next(iter(setting))} = " in refusal(folder)


@pytest.mark.parametrize(
    ("family", "model_type", "scope", "head"),
    [
        ("qwen4", "qwen4_moe", "model.language_model.", "lm_head."),
        ("gemma4-e", "gemma4", "model.language_model.", "lm_head."),
        ("gemma4", "gemma4_unified", "model.language_model.", "lm_head."),
        ("glimmer", "muse_glimmer", "model.language_model.", "lm_head."),
        ("ministral3", "mistral3", "language_model.model.", "language_model.lm_head."),
    ],
)
def test_a_text_model_inside_a_larger_one_gives_the_same_bits(
    family, model_type, scope, head, tmp_path
):
    folder = tiny_models.write_folder(tmp_path, family)
    alone = our_logits(folder, TOKENS)
    change_config(folder, lambda text: {"model_type": model_type, "text_config": text})
    weights = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    moved = {
        name.replace("model.", scope, 1).replace("lm_head.", head): weights[name]
        for name in weights
    }
    safetensors.numpy.save_file(moved, folder / "model.safetensors")
    assert np.array_equal(our_logits(folder, TOKENS), alone)


@pytest.mark.parametrize("family", FAMILIES)
def test_quantizing_moves_the_logits_a_little(family, tmp_path):
    folder = tiny_models.write_folder(tmp_path, family)
    stored = our_logits(folder, TOKENS, AS_STORED)
    for setting in ("model.weights=q8", "use.kv=q8"):
        assert 0 < agreement(stored, our_logits(folder, TOKENS, AS_STORED, setting)).kl < 0.05


def test_an_ngram_table_stays_on_disk(tmp_path):
    def peak_bytes(rows):
        model = tiny_models.write_folder(tmp_path / f"{rows}", "qwen4", moduli=(rows,) * 4)
        (tmp_path / f"{rows}-home").mkdir()
        with Server(model, tmp_path / f"{rows}-home", {"model.weights": "as-stored"}) as server:
            server.post("/v1/completions", prompt=TOKENS, max_tokens=8)
            metrics = server.request("GET", "/metrics").body.decode()
        return int(re.search(r"^reprise_memory_peak_resident_bytes (\d+)", metrics, re.M)[1])

    table_bytes = 4 * 200_000 * 32 * 4
    assert peak_bytes(200_000) - peak_bytes(100) < table_bytes / 4


def test_a_file_as_ollama_writes_it_gives_the_same_bits(tmp_path):
    usual = tiny_models.write_gguf(tmp_path / "usual.gguf", "qwen35")
    model = Contents(usual)
    model.settings["qwen35.attention.head_count_kv"] = [0, 1, 0, 1]
    model.settings["qwen35.attention.head_count"] = [2, 2, 2, 2]
    model.rename("ssm_dt.bias", "ssm_dt")
    assert np.array_equal(
        our_logits(model.write(tmp_path / "sha256-0"), TOKENS), our_logits(usual, TOKENS)
    )

    model.settings["qwen35.attention.head_count_kv"] = [0, 1]
    assert "head_count_kv must be a count of heads, or one for each layer" in refusal(
        model.write(tmp_path / "short.gguf")
    )
