"""Keys apart from values, and layers apart: use.kv = "q8/q4", and layered quantizers."""

import json
import re

import numpy as np
import pytest
import safetensors.numpy
from tokenizers import Tokenizer

from support import tiny_models
from support.command import build_folder
from support.logits import AS_STORED, agreement, our_logits, sample_text
from support.plugins import build_released
from support.server import run

TOKENS = np.random.default_rng(0).integers(300, size=90).tolist()
BY_LAYER = [f"plugins.path={build_folder()}/tests/plugins/kv_mutant", "use.kv=by-layer"]


@pytest.fixture(autouse=True)
def sound(monkeypatch):
    """The folder of `by-layer` has another plugin, which needs this to load."""
    monkeypatch.setenv("REPRISE_TEST_SOUND", "q8")


@pytest.fixture
def model(tmp_path):
    return tiny_models.write_folder(tmp_path / "model", head_size=32, layers=3, context=512)


def silence(folder, *endings):
    weights = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    silent = {name: 0 * it for name, it in weights.items() if name.endswith(endings)}
    assert silent
    safetensors.numpy.save_file(weights | silent, folder / "model.safetensors")


def test_the_first_name_is_for_keys_and_the_second_for_values(model):
    """With keys of zero, their quantizer cannot matter."""
    silence(model, "k_proj.weight")
    pairs = ["q4", "q8/q4", "off/q4", "q4/q8", "q8"]
    logits = {kv: our_logits(model, TOKENS, AS_STORED, f"use.kv={kv}").tobytes() for kv in pairs}
    assert logits["q4"] == logits["q8/q4"] == logits["off/q4"] != logits["q4/q8"] == logits["q8"]


def test_a_quantizer_is_told_the_kind_and_the_layer_of_a_row(model, monkeypatch):
    whole = our_logits(model, TOKENS, AS_STORED, *BY_LAYER)
    with monkeypatch.context() as faulty:
        faulty.setenv("REPRISE_TEST_FAULT", "mute")
        muted = our_logits(model, TOKENS, AS_STORED, *BY_LAYER)
    silence(model, "layers.1.self_attn.v_proj.weight")
    assert np.array_equal(muted, our_logits(model, TOKENS, AS_STORED, *BY_LAYER))
    assert not np.array_equal(muted, whole)


def test_a_token_takes_the_bytes_of_each_part(model, tmp_path):
    kv = "--kv=off,q8/q4,off/q4,q8/off,by-layer,q4/by-layer,off/off"
    result = run(tmp_path, "bench", model, kv, "--prefill=20", "--json", "--set", BY_LAYER[0])
    assert result.returncode == 0, result.stderr
    results = json.loads(result.stdout)["results"]
    heads = results[0]["token_bytes"] // (3 * 2 * 64)
    keys, values = 64 + 34 + 34, 18 + 18 + 32
    wanted = [3 * 128, 3 * (34 + 18), 3 * (64 + 18), 3 * (34 + 64), keys + values, 3 * 18 + values]
    assert [it["token_bytes"] / heads for it in results[:-1]] == wanted
    assert [it["kl"] > 0 for it in results] == [False, *[True] * 5, False]


def test_pages_are_shared_only_by_settings_that_mean_the_same(model, start, tmp_path):
    def serve(kv):
        server = start({"use.kv": kv}, model, environment={"XDG_CACHE_HOME": str(tmp_path)})
        reply = server.post("/v1/completions", prompt=TOKENS * 4, max_tokens=1)
        layout = re.search(r"keys and values (.*), on cpu", server.log())[1]
        server.stop()
        return layout, reply["reprise"]["reused"] > 0

    # These two are in the keys of pages that releases have stored.
    q8, q4 = "q8 (q8_0, revision 1, rotated)", "q4 (q4_0, revision 1, rotated)"
    assert serve("q8") == (q8, False)
    assert serve("q8/q4") == (f"{q8} / {q4}", False)
    assert serve("q4/q8") == (f"{q4} / {q8}", False)
    assert serve("off/q4") == (f"f16 / {q4}", False)
    assert serve("q8/q8") == (q8, True)
    assert serve("q8/q4") == (f"{q8} / {q4}", True)


@pytest.mark.parametrize(
    ("kv", "cause"),
    [
        ("q8/q3", 'is named "q3"'),
        ("q3/off", 'is named "q3"'),
        ("Q8/Q4", 'is named "Q8" (installed: q4, q8)'),
        ("q8 / q4", "without spaces"),
        *((it, "use.kv must be NAME, or KEYS/VALUES") for it in ("q8/", "/q4", "/", "q8/q4/q8")),
    ],
)
def test_a_wrong_name_is_refused_at_once(kv, cause, tmp_path):
    result = run(tmp_path, "config", f"--set=use.kv={kv}")
    assert result.returncode != 0 and cause in result.stderr


def test_the_settings_show_a_pair(tmp_path):
    assert 'use.kv = "q8/q4"' in run(tmp_path, "config", "--set=use.kv=q8/q4").stdout


def test_a_latent_takes_one_quantizer(tmp_path):
    model = tiny_models.write_folder(tmp_path, "glm")
    with pytest.raises(AssertionError, match=r"keys are also its values, so use\.kv must be one"):
        our_logits(model, TOKENS, "use.kv=q8/q4")
    assert np.array_equal(
        our_logits(model, TOKENS, *BY_LAYER), our_logits(model, TOKENS, "use.kv=q8/q8")
    )


def test_a_released_backend_is_refused_a_pair_and_a_released_quantizer_joins_one(model, tmp_path):
    (folder := tmp_path / "released").mkdir()
    for kind in ("backend", "kv"):
        build_released(kind, folder)
    path = f"plugins.path={folder}"
    with pytest.raises(AssertionError, match="holds all keys and values alike"):
        our_logits(model, TOKENS, path, "use.backend=old-backend", "use.kv=q8/q4")
    floats, mixed = (
        our_logits(model, TOKENS, AS_STORED, path, f"use.kv={it}/q4") for it in ("old-kv", "off")
    )
    assert (
        0
        < np.abs(floats - mixed).max()
        < np.abs(floats - our_logits(model, TOKENS, AS_STORED)).max()
    )


def test_a_real_model_loses_far_less_by_its_values_than_by_its_keys(real_model):
    tokens = (
        Tokenizer.from_file(f"{real_model}/tokenizer.json")
        .compile()
        .encode(sample_text())
        .ids[:200]
    )
    wanted = our_logits(real_model, tokens, AS_STORED)
    loss = {
        kv: agreement(wanted, our_logits(real_model, tokens, AS_STORED, f"use.kv={kv}")).kl
        for kv in ("q8/q4", "q4/q8")
    }
    assert 0 < 3 * loss["q8/q4"] < loss["q4/q8"] < 0.1
