"""`reprise compare` names the node at which a fault was planted, and takes no rounding for one."""

import json

import pytest
from tokenizers import Tokenizer

from support import tiny_models
from support.command import build_folder
from support.logits import agreement, our_logits, sample_text
from support.model_kinds import OTHERS
from support.server import run, set_flags

PLUGINS = build_folder().resolve() / "tests/plugins"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "tiny"
    return tiny_models.write_folder(folder, head_size=32, layers=4)


def compare(scratch, model, *arguments, settings=None):
    flags = set_flags({"plugin.cpu.threads": 1} | (settings or {}))
    result = run(scratch, "compare", model, "--json", *flags, *arguments)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (1 if report["first_fault"] or report["failures"] else 0)
    return report


def planted(fault, op, layer, weight=""):
    options = {"fault": fault, "op": op, "layer": layer, "weight": weight, "threads": 1}
    chosen = {"plugins.path": str(PLUGINS / "planted"), "use.backend": "planted"}
    return chosen | {f"plugin.planted.{name}": value for name, value in options.items()}


def place(finding):
    return finding["op"], finding["layer"]


def test_the_divergence_is_the_one_that_numpy_finds(model, tmp_path):
    (tmp_path / "text").write_text(sample_text())
    (tmp_path / "b.toml").write_text('use.kv = "q4"')
    report = compare(tmp_path, model, "--against=b.toml", "--text=text", "--tokens=600")
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json")).compile()
    tokens = tokenizer.encode(sample_text()).ids[:600]
    a, b = our_logits(model, tokens), our_logits(model, tokens, "use.kv=q4")
    assert report["tokens"] == 600
    for name, rows in (("all", slice(88, 600)), ("decode", slice(584, 600))):
        wanted = agreement(b[rows], a[rows])
        assert report[name]["kl"] == pytest.approx(wanted.kl, rel=1e-3)
        assert report[name]["same_top"] == wanted.same_top


def test_equal_set_ups_are_called_so(model, tmp_path):
    result = run(tmp_path, "compare", model, "--set=use.kv=q4", "--against=default")
    assert result.returncode == 0 and "bit for bit" in result.stdout
    assert "--set holds for both" in result.stderr


@pytest.mark.parametrize(
    ("setting", "first"),
    [
        ("use.kv=q8", ("attention", 0)),
        ("use.kv=q4", ("attention", 0)),
        ("use.kv=q8/q4", ("attention", 0)),
        ("model.weights=q4", ("matmul", 0)),
        ("model.weights=as-stored", ("embed", -1)),
    ],
)
def test_quantizing_is_a_difference_and_no_fault(model, tmp_path, setting, first):
    report = compare(tmp_path, model, f"--against={setting}")
    assert place(report["first_difference"]) == first and report["all"]["kl"] > 0
    assert (report["first_fault"], report["left_out"]) == (None, [])


@pytest.mark.parametrize("architecture", ["qwen35", *OTHERS])
def test_every_op_runs_alone_and_rounding_is_no_fault_in_any(tmp_path, architecture):
    model = tiny_models.write_folder(tmp_path / "model", architecture)
    report = compare(tmp_path, model, "--against=model.weights=as-stored", "--tokens=100")
    assert (report["first_fault"], report["left_out"]) == (None, [])
    assert report["first_difference"] and len(report["ops"]) > 6


@pytest.mark.parametrize("fault", ["gain", "lane", "nan", "token", "decode"])
@pytest.mark.parametrize(
    ("op", "layer", "weight"),
    [
        ("embed", -1, ""),
        ("rms_norm", 3, "post_attention"),
        ("matmul", 2, "down_proj"),
        ("attention", 1, ""),
        ("swiglu", 0, ""),
        ("matmul", -1, ""),
    ],
)
def test_a_fault_is_found_at_its_node(model, tmp_path, fault, op, layer, weight):
    # The other side rounds in another way, so the fault has noise to hide in.
    against = ["--against=use.backend=cpu", "--against=model.weights=as-stored", "--tokens=60"]
    report = compare(tmp_path, model, *against, settings=planted(fault, op, layer, weight))
    found = report["first_fault"]
    assert place(found) == (op, layer) and weight in (found["weight"] or "")
    assert sum(it["faults"] for it in report["ops"]) == 1 and found["together"] == []
    assert found["phase"] == ("decode" if fault == "decode" else "prefill")
    if fault == "token":
        assert (found["exceeds"], found["worst_token"]) == ("worst", 20)
    if fault == "gain":
        assert found["scale_error"] == pytest.approx(0.02, abs=0.002)
    assert bool(report["failures"]) == (fault == "nan")


@pytest.mark.parametrize("op", ["indexed_matmul", "mix", "gated_delta", "convolution"])
def test_a_fault_is_found_among_experts_and_states(tmp_path, op):
    model = tiny_models.write_folder(tmp_path / "model", "qwen35", experts=4)
    report = compare(tmp_path, model, "--against=use.backend=cpu", settings=planted("lane", op, 0))
    assert place(report["first_fault"]) == (op, 0)


@pytest.mark.parametrize("faulty", ["A", "B"])
@pytest.mark.parametrize(
    ("fault", "op", "weight", "nodes"),
    [
        ("gain", "rope", "", None),
        ("fused", "swiglu", "", 3),
        ("fused", "rms_norm", "input_layernorm", 2),
        ("shared", "attention", "", 20),
    ],
)
def test_a_fault_of_either_side_is_found_though_no_node_shows_it_alone(
    model, tmp_path, faulty, fault, op, weight, nodes
):
    backends = ("planted", "cpu") if faulty == "A" else ("cpu", "planted")
    settings = planted(fault, op, 2, weight) | {"use.backend": backends[0]}
    report = compare(tmp_path, model, f"--against=use.backend={backends[1]}", settings=settings)
    found = report["first_fault"]
    assert place(found) == (op, 2)
    if nodes:
        assert found["setup"] == faulty and 2 <= len(found["together"]) <= nodes
        assert not any(it["faults"] for it in report["ops"])


@pytest.mark.parametrize(
    ("slip", "op", "remark"),
    [
        ("none", None, ""),
        ("no-rope", "attention", "A has attention; B has rope, rope, attention"),
        ("adjacent", "rope", "attributes differ: adjacent"),
        ("swapped", "matmul", "sigmoid"),
    ],
)
def test_a_family_with_other_nodes_is_compared_where_they_meet(model, tmp_path, slip, op, remark):
    settings = {"plugins.path": str(PLUGINS / "variant"), "plugin.variant.slip": slip}
    against = ["--against=plugins.path=[]", "--against=model.weights=as-stored"]
    report = compare(tmp_path, model, *against, settings=settings | {"model.weights": "as-stored"})
    assert "variant" in report["a"] and "llama" in report["b"]
    found = report["first_fault"]
    if op is None:
        assert found is None and report["all"]["kl"] < 1e-6
    else:
        assert place(found) == (op, 1) and remark in found["remark"]


def test_the_fault_is_put_in_words(model, tmp_path):
    flags = set_flags(planted("gain", "matmul", 2, "o_proj"))
    result = run(tmp_path, "compare", model, "--against=use.backend=cpu", *flags)
    assert "(layer 2, matmul of model.layers.2.self_attn.o_proj.weight)" in result.stdout
    assert "rows are 2% too long" in result.stdout and result.returncode == 1


def test_a_file_and_a_folder_are_compared_by_their_logits(model, tmp_path):
    file = tiny_models.write_gguf(tmp_path / "tiny.gguf", head_size=32, layers=4)
    report = compare(tmp_path, model, f"--against=model.source={file}", "--against=use.kv=q8")
    assert 0 < report["all"]["kl"] < 0.01 and report["left_out"] and not report["first_fault"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--against is required"),
        (["--against=nowhere"], "--against: no profile is named"),
        (["--against=default", "--against=laptop"], "two profiles"),
        (["--against=use.kvv=q8"], "use.kv"),
        (["--against=default", "--text=absent"], "absent"),
        (["--against=default", "--text", ""], "--text: the name is empty"),
        (["--against=default", "--tokens=1"], "--tokens"),
        (["--against=default", "--set=model.context=100"], "model.context"),
        (["--against=memory.limit=1M"], "memory.limit"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(model, tmp_path, flags, cause):
    result = run(tmp_path, "compare", model, *flags)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr.splitlines()[-1]
