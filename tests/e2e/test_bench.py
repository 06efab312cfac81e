"""What `reprise bench` reports beside speed."""

import json

import pytest
from tokenizers import Tokenizer

from support import tiny_models
from support.command import build_folder
from support.logits import agreement, our_logits, sample_text
from support.model_kinds import OTHERS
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


def planted(fault):
    folder = build_folder().resolve() / "tests/plugins/planted"
    settings = [f"plugins.path={folder}", "use.backend=planted", f"plugin.planted.fault={fault}"]
    return [f"--set={it}" for it in [*settings, "plugin.planted.threads=1"]] + ["--no-ceilings"]


@pytest.mark.parametrize("op", ["rope", "swiglu", "attention"])
def test_time_is_put_down_to_the_op_that_takes_it(model, tmp_path, op):
    """The first layer's nodes of that op sleep for 20 ms a row."""
    where = [f"--set=plugin.planted.op={op}", "--set=plugin.planted.layer=0"]
    sizes = ["--prefill=2", "--decode=1", "--repeats=1"]
    report = bench(tmp_path, model, *planted("slow"), *where, *sizes)
    assert [(it["work"], it["tokens"]) for it in report["steps"]] == [("prefill", 2), ("decode", 1)]
    for step in report["steps"]:
        first, *others = step["ops"]
        assert first["op"] == op and first["seconds"] > 0.01 * step["tokens"]
        assert first["seconds"] > 5 * sum(it["seconds"] for it in others)


@pytest.mark.parametrize("architecture", ["llama", "qwen35", *OTHERS])
def test_every_op_is_timed_at_every_depth(tmp_path, architecture):
    model = tiny_models.write_folder(tmp_path / "model", architecture)
    sizes = ["--prefill=8", "--decode=2", "--depth=0,300", "--repeats=1", "--no-ceilings", "-t1"]
    steps = bench(tmp_path, model, *sizes)["steps"]
    assert [it["depth"] for it in steps] == [0, 0, 300, 300]
    for step in steps:
        nodes = {it["op"]: it["nodes"] for it in step["ops"]}
        assert architecture != "llama" or (nodes["matmul"], nodes["rope"]) == (15, 4)
        parts = sum(it["seconds"] for it in step["ops"])
        assert parts > 0 and parts + step["rest_seconds"] == pytest.approx(step["seconds"])


def test_shortlists_are_taken_where_a_server_would_take_them(model, tmp_path):
    """That backend fails a step that wants a whole row."""
    report = bench(tmp_path, model, *planted("listed"), "--prefill=8", "--decode=4", "--no-ops")
    assert report["shortlist"] == 128 and report["steps"] == []
