"""What `reprise bench` reports beside speed."""

import json

import pytest
from tokenizers import Tokenizer

from support import tiny_models
from support.logits import agreement, our_logits, sample_text
from support.server import run


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.write_folder(tmp_path_factory.mktemp("models") / "tiny", head_size=32)


def bench(scratch, *arguments):
    result = run(scratch, "bench", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_quantizers_loss_is_the_one_that_numpy_finds(model, tmp_path):
    (tmp_path / "text").write_text(sample_text())
    report = bench(tmp_path, model, "--kv=off,q8,q4", "--text=text", "--prefill=100")
    tokens = (
        Tokenizer.from_file(str(model / "tokenizer.json")).compile().encode(sample_text()).ids[:100]
    )
    off, *others = report["results"]
    assert (off["kl"], off["same_top"]) == (0, 1)
    for result, block_bytes in zip(others, (34, 18), strict=True):
        wanted = agreement(
            our_logits(model, tokens), our_logits(model, tokens, f"use.kv={result['kv']}")
        )
        assert result["kl"] == pytest.approx(wanted.kl, rel=0.01, abs=1e-6)
        assert result["same_top"] == wanted.same_top
        assert result["token_bytes"] == off["token_bytes"] * block_bytes / 64
    assert bench(tmp_path, model, "--kv=q4", "--prefill=50")["results"][0]["kl"] > 0


def test_two_profiles_are_run_a_b_b_a_with_a_hash_of_the_text(model, tmp_path):
    def against(profile):
        (tmp_path / "b.toml").write_text(profile)
        return bench(tmp_path, model, "--against=b.toml", "--prefill=60", "--decode=60")

    same = against('use.drafter = "off"')
    assert [leg["profile"] for leg in same["runs"]] == list("ABBA") and same["same_text"]
    other = against('model.weights = "q4"')
    a, b, b_again, a_again = (leg["hash"] for leg in other["runs"])
    assert a == a_again == same["runs"][0]["hash"] and a != b == b_again and not other["same_text"]


def test_each_result_is_a_share_of_a_ceiling(model, tmp_path):
    report = bench(tmp_path, model, "--prefill=8", "--decode=4", "--repeats=1")
    assert report["ceilings"]["bytes_per_second"] > 0
    assert all(result["share_of_ceiling"] > 0 for result in report["results"])
    assert bench(tmp_path, model, "--prefill=8", "--decode=4", "--no-ceilings")["ceilings"] is None
