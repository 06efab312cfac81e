"""Embeddings against transformers, through the official client."""

import numpy as np
import pytest
import torch
import transformers

from support import llama_cpp, real_models, tiny_bert
from support.server import Server
from support.tiny_bert import embed
from support.tokenizing import TEXTS as HARD_TEXTS

AS_STORED = {"model.weights": "as-stored"}
PROSE = (
    "The harbour froze early that year, and the ferries stayed at their moorings until March. "
    "Mail came over the ice on sledges; the school, short of coal, met in the baker's kitchen. "
)
TEXTS = [*HARD_TEXTS, "How do I reset my password?", *(PROSE * count for count in (1, 4, 7, 11))]


def rows_from_transformers(folder, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return [
            model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].double().numpy()
            for text in texts
        ]


@pytest.fixture(scope="module")
def wanted():
    rows = rows_from_transformers(real_models.minilm(), TEXTS)
    assert 400 < max(map(len, rows)) <= 512
    return np.array([tiny_bert.pooled(each) for each in rows])


def cosines(model, scratch, settings, wanted):
    with Server(model, scratch, settings) as server:
        found = embed(server, TEXTS).astype(float)
        assert "does not use" not in server.log()
    assert np.allclose(np.linalg.norm(found, axis=1), 1)
    return (found * wanted).sum(1)


@pytest.mark.parametrize(("weights", "least"), [("as-stored", 0.9999), ("q8", 0.998)])
def test_minilm(weights, least, wanted, tmp_path, report):
    found = cosines(real_models.minilm(), tmp_path, {"model.weights": weights}, wanted)
    report(f"cosine {found.min():.7f} at least, {found.mean():.7f} on average")
    assert found.min() > least


@pytest.mark.parametrize(
    ("options", "least"),
    [
        (["--outtype=f16"], 0.9999),
        (["--outtype=f16", "--fuse-qkv"], 0.9999),
        (["--outtype=q8_0"], 0.998),
    ],
    ids=["f16", "fused", "q8_0"],
)
def test_minilm_from_the_converter(options, least, wanted, tmp_path, report):
    model = llama_cpp.convert(real_models.minilm(), tmp_path / "minilm.gguf", *options)
    found = cosines(model, tmp_path, AS_STORED, wanted)
    report(f"cosine {found.min():.7f} at least")
    assert found.min() > least


def test_the_reference_of_the_quick_tests(tmp_path):
    folder, text = tiny_bert.write_folder(tmp_path), "Then the thing 12 went."
    ids = transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids
    assert np.allclose(
        tiny_bert.rows_for(ids), rows_from_transformers(folder, [text])[0], atol=1e-4
    )


def test_gelu_by_tanh_and_a_cased_vocabulary(tmp_path):
    files = {
        "config.json": {"hidden_act": "gelu_new"},
        "tokenizer_config.json": {"do_lower_case": False},
    }
    folder = tiny_bert.write_folder(tmp_path / "bert", cased=True, files=files)
    texts = ["Hello, World", "hello, world"]
    wanted = [tiny_bert.pooled(rows) for rows in rows_from_transformers(folder, texts)]
    with Server(folder, tmp_path, AS_STORED) as server:
        assert np.linalg.norm(embed(server, texts) - wanted, axis=1).max() < 1e-3
