"""`reprise check` catches each of many small faults in a sound plugin.

test_check.py and test_examples.py pass the sound ones. A fault of the form "OP: CHANGE" is made in
the graph; see tests/support/plugins/broken/graph_faults.cpp. Each run tries only the rules that
should catch it.
"""

import shutil

import pytest

from support import real_models, tiny_models, tool_templates
from support.command import build_folder
from support.gpu import slow
from support.model_kinds import OTHERS
from support.plugins import BROKEN, SHIPPED, check, check_broken, faults_and_gaps
from support.speakers import SPEAKERS, SpeakingModel

PRODUCTS = build_folder() / "tests/plugins/products/products.so"
UNSTATED = {"REPRISE_TEST_UNSTATED": "1"}

# All that give numbers, and not ids.
OPS = [
    "embed",
    "matmul",
    "head_matmul",
    "ngram_embed",
    "dot",
    "sigmoid",
    "tanh",
    "signed_root",
    "clamp",
    "scale",
    "scale_by_position",
    "repeat",
    "mean",
    "recent",
    "mul",
    "add",
    "concat",
    "swiglu",
    "sigmoid_gate",
    "gelu",
    "slice",
    "rms_norm",
    "layer_norm",
    "rope",
    "lookup",
    "resample",
    "indexed_matmul",
    "indexed_rows",
    "mix",
    "join",
    "attention",
    "mutual_attention",
    "latent_attention",
    "sparse_attention",
    "convolution",
    "gated_delta",
    "custom",
]

FAULTS = """
    matmul: times 1.001
    matmul: plus 0.001
    matmul: ignores-past 1024
    matmul: ignores-past 8192
    matmul: skips-tail 32
    matmul: writes-only 4096
    matmul: writes-only 65536
    matmul: drops-bias
    matmul: input-bits 11
    matmul: saturates 100
    matmul: flushes 0.0001
    head_matmul: ignores-past 1024
    indexed_matmul: ignores-past 1024
    embed: writes-only 4096
    rms_norm: ignores-past 4096
    rms_norm: sets epsilon 1e-6
    rms_norm: sets gain_offset 0
    rms_norm: saturates 255
    rms_norm: saturates 4096
    layer_norm: multiplies epsilon 1.1
    gelu: sets tanh 1
    gelu: sets tanh 0
    gelu: saturates 10
    swiglu: swaps
    swiglu: saturates 20
    sigmoid_gate: writes-only 4096
    sigmoid: bits 11
    tanh: multiplies cap 1.01
    signed_root: multiplies least 1.1
    clamp: adds high 0.001
    scale: sets offset 0
    scale_by_position: adds period 1
    add: writes-only 4096
    add: saturates 4096
    mul: skips-tail 8
    slice: sets offset 0
    rope: sets adjacent 0
    rope: sets gain 1
    rope: sets axes 0
    rope: multiplies frequencies 1.0001
    rope: writes-only 2048
    position: plus 0.0001
    token: times 1.0001
    route: sets normalize 1
    route: ignores-past 128
    ngram_embed: adds end 1
    select: ignores-past 64
    attention: multiplies scale 1.01
    attention: adds window 1
    attention: caps window 1023
    attention: assumes window 4096
    attention: sets lookahead 0
    attention: input-bits 6
    attention: writes-only 1024
    mutual_attention: multiplies scale 1.01
    latent_attention: multiplies scale 1.01
    latent_attention: ignores-past 1024
    sparse_attention: multiplies scale 1.01
    convolution: sets dilation 1
    convolution: ignores-past 4096
    gated_delta: sets interleaved 0
    gated_delta: swaps
""".strip().split("\n    ")


def assert_caught(found, detail=" is allowed"):
    """By a rule's own reason, and not by a crash."""
    assert not found["passed"] and found["broken"], found["measures"]
    assert all(detail in said for said in found["broken"].values()), found["broken"]


def check_op(scratch, fault, **options):
    return check_broken(scratch, "cpu", fault, f"--only=op {fault.split(':')[0]} ", **options)


def test_a_change_that_is_no_fault_passes(tmp_path):
    assert check_op(tmp_path, "attention: times 1")["passed"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_backend_with_a_fault_in_one_op(fault, tmp_path):
    assert_caught(check_op(tmp_path, fault))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize(
    "change",
    ["times 1.005", *(pytest.param(it, marks=slow) for it in ("plus 0.005", "forgets-last"))],
)
def test_a_backend_that_is_a_little_off_in_any_op(op, change, tmp_path):
    assert_caught(check_op(tmp_path, f"{op}: {change}"))


@pytest.mark.parametrize(
    "op", [it if it in ("matmul", "attention") else pytest.param(it, marks=slow) for it in OPS]
)
@pytest.mark.parametrize("change", ["times 1.02", "plus 0.02"])
def test_a_backend_that_declares_nothing_may_not_be_two_percent_off(op, change, tmp_path):
    assert_caught(check_op(tmp_path, f"{op}: {change}", environment=UNSTATED))


def test_no_arithmetic_excuses_much_on_easy_inputs(tmp_path):
    only = "--only=agrees with the reference"
    found = check_broken(tmp_path, "cpu", "*: bits 8", only, environment=UNSTATED)
    bounds = {rule.split()[1]: it["error"]["bound"] for rule, it in found["measures"].items() if it}
    assert found["passed"] and set(OPS) <= set(bounds), found["broken"]
    for op, bound in bounds.items():
        assert bound <= (0.04 if op.endswith("matmul") else 0.015), op


@pytest.mark.parametrize("fault", ["attention: input-bits 5", "matmul: input-bits 4"])
def test_a_backend_that_declares_nothing_may_not_be_noisy(fault, tmp_path):
    only = f"--only=op {fault.split(':')[0]} agrees with"
    assert_caught(check_broken(tmp_path, "cpu", fault, only, environment=UNSTATED))


@pytest.mark.parametrize("fault", ["16-bit positions", "17-bit positions"])
def test_a_backend_whose_positions_wrap(fault, tmp_path):
    assert_caught(check_broken(tmp_path, "cpu", fault, "--only=op rope ", environment=UNSTATED))


@pytest.mark.parametrize(
    "fault", ["matmul: times 1.01", "matmul: ignores-past 4096", "matmul: saturates 100"]
)
def test_a_backend_with_a_fault_beneath_the_noise_of_quantized_products(fault, tmp_path):
    assert_caught(check_broken(tmp_path, "cpu", fault, "--only=type Q4_K"))


def test_rows_of_bf16_pass_only_if_the_declaration_allows_them(tmp_path):
    assert_caught(check_broken(tmp_path, "cpu", "*: bits 8", "--only=op add "))
    found = check_broken(tmp_path, "cpu", "*: bits 8", "--only=agree", environment=UNSTATED)
    assert found["passed"], found["broken"]


def check_products(scratch, works, declares, fault=""):
    options = {"works": works, "declares": declares, "fault": fault}
    settings = {f"plugin.products.{key}": it for key, it in options.items()}
    return check(scratch, PRODUCTS, "--only=op matmul ", settings=settings)


@pytest.mark.parametrize(
    ("kind", "finer"),
    [
        ("f32", None),
        ("f16", "f32"),
        ("f16 sums", "f16"),
        ("bf16 cut", "f16"),
        ("int8 blocks", "f16"),
        ("int8 rows", "f16"),
    ],
)
def test_a_delegate_is_held_to_what_it_declares(kind, finer, tmp_path):
    for declares in (kind, "nothing"):
        found = check_products(tmp_path, kind, declares)
        assert found["passed"], found["broken"]
        assert_caught(check_products(tmp_path, kind, declares, "2% more"))
    if finer:
        assert_caught(check_products(tmp_path, kind, finer))


@pytest.mark.parametrize(
    "fault",
    [
        "2% less",
        "2% in decode",
        "1024 inputs",
        "no tail",
        "no bias",
        "64 tokens",
        "512 tokens",
        "whole tiles",
        "results to 1000",
    ],
)
def test_a_delegate_with_the_coarsest_arithmetic_and_a_fault(fault, tmp_path):
    assert_caught(check_products(tmp_path, "int8 rows", "nothing", fault))


@pytest.mark.parametrize("kind", ["llama", "qwen35", *OTHERS])
def test_a_backend_runs_the_model(kind, tmp_path):
    arguments = ["--model", tiny_models.write_folder(tmp_path / "tiny", kind), "--only=of cpu"]
    found = check_broken(tmp_path, "cpu", "*: bits 8", *arguments, environment=UNSTATED)
    assert found["passed"], found["broken"]
    arguments.append("--set=model.weights=as-stored")
    assert_caught(check_broken(tmp_path, "cpu", "rms_norm: times 1.02", *arguments))


@pytest.mark.parametrize("file", sorted(SHIPPED.glob("*.samples.json")), ids=lambda it: it.name)
def test_a_shipped_family_passes_on_its_samples(file, tmp_path):
    found = check(tmp_path, SHIPPED / file.name.replace(".samples.json", ".so"))
    assert found["passed"] and "the graph knows the order of tokens" in found["ok"], found


@pytest.mark.parametrize(
    ("fault", "detail"),
    [
        ("rope: is-left-out", "blind to order"),
        ("rope: sets frequencies 0", "blind to order"),
        ("rope: is-left-out 2", "does not rotate its queries as it does its keys"),
        ("rope: sets frequencies 0.1", "rope_theta gives the same graph"),
        ("rms_norm: sets epsilon 1e-5", "rms_norm_eps gives the same graph"),
        ("rms_norm: is-bypassed 3", "nothing comes of the rms_norm"),
        ("attention: assumes window 1", "does not depend on an earlier token"),
        ("matmul: times 1e30", "not finite"),
    ],
)
def test_a_family_with_a_fault_that_any_weights_show(fault, detail, tiny_model, tmp_path):
    found = check_broken(tmp_path, "llama", fault, "--model", tiny_model)
    assert any(detail in said for said in found["broken"].values()), found["broken"]


def test_a_family_without_a_rope_is_caught_on_its_samples(tmp_path):
    plugin = shutil.copy(BROKEN, tmp_path)
    shutil.copy(SHIPPED / "llama.samples.json", tmp_path / "broken.samples.json")
    fault = {
        "REPRISE_TEST_SOUND": str(SHIPPED / "llama.so"),
        "REPRISE_TEST_FAULT": "rope: is-left-out",
    }
    assert_caught(check(tmp_path, plugin, "--only=order", environment=fault), "blind to order")


@pytest.mark.parametrize(
    "fault",
    ["attention: multiplies scale 2", "rope: multiplies frequencies 0.9", "swiglu: times 1.05"],
)
def test_a_family_is_held_to_the_shipped_one(fault, tiny_model, tmp_path):
    found = check_broken(tmp_path, "llama", fault, "--model", tiny_model, "--only=shipped")
    assert_caught(found, "against the family llama")


@pytest.mark.parametrize("name", ["llama", "qwen35", "gpt-oss", "bert"])
def test_a_copy_of_a_shipped_family_agrees_with_it_on_its_samples(name, tmp_path):
    shutil.copy(SHIPPED / f"{name}.samples.json", tmp_path)
    found = check(tmp_path, shutil.copy(SHIPPED / f"{name}.so", tmp_path), "--only=shipped")
    assert found["passed"], found


PREDICTS = "the model predicts plain text"


def check_trained(scratch, sound, fault, rule=PREDICTS):
    return check_broken(scratch, sound, fault, "--model", real_models.smollm2(), f"--only={rule}")


@pytest.mark.parametrize(
    ("name", "rule"), [("llama", PREDICTS), ("cpu", "the model"), ("suffix", "its drafts")]
)
def test_sound_plugins_pass_with_a_trained_model(name, rule, tmp_path):
    model = real_models.smollm2()
    found = check(tmp_path, SHIPPED / f"{name}.so", "--model", model, f"--only={rule}")
    assert found["passed"] and not found["skipped"], found


@pytest.mark.parametrize(
    "fault",
    [
        "rope: is-left-out",
        "rope: sets adjacent 1",
        *(
            pytest.param(it, marks=slow)
            for it in (
                "rope: multiplies frequencies 0.25",
                "rms_norm: is-left-out 2",
                "rms_norm: is-left-out 61",
                "rms_norm: assumes gain_offset 1",
                "attention: sets scale 1",
                "attention: multiplies scale 0.125",
                "attention: assumes window 32",
                "embed: times 24",
                "swiglu: swaps",
            )
        ),
    ],
)
def test_a_family_whose_predictions_are_garbage(fault, tmp_path):
    assert_caught(check_trained(tmp_path, "llama", fault))


def test_a_backend_whose_predictions_are_garbage(tmp_path):
    assert_caught(check_trained(tmp_path, "cpu", "matmul: ignores-past 1024"))


@pytest.mark.parametrize(
    ("fault", "detail"), [("next ids", "the share that is wrong"), ("no drafts", "nothing")]
)
def test_a_drafter_that_is_of_no_use(fault, detail, tmp_path):
    assert_caught(check_trained(tmp_path, "suffix", fault, "its drafts"), detail)


@pytest.mark.parametrize(
    ("sound", "fault", "rule"),
    [
        ("ram", "no put", "`get` gives what `put` stored"),
        ("ram", "no list", "`contains`, `list` and `remove` agree"),
        ("disk", "no touch", "it keeps the time of last use"),
        ("flowkv", "idle", "an epoch shortens a long history"),
        ("flowkv", "high water", "`high_water` is within the context"),
    ],
)
def test_a_tier_or_a_compressor_with_a_fault(sound, fault, rule, tmp_path):
    assert_caught(check_broken(tmp_path, sound, fault, f"--only={rule}"), "")


def test_a_tier_holds_blobs_of_the_models_sizes(tiny_model, tmp_path):
    assert faults_and_gaps(check(tmp_path, SHIPPED / "disk.so", "--model", tiny_model)) == {}
    assert not list(tmp_path.rglob("*.blob"))
    assert check_broken(tmp_path, "ram", "loses middling blobs")["passed"]
    found = check_broken(tmp_path, "ram", "loses middling blobs", "--model", tiny_model)
    assert_caught(found, "came back otherwise")


def test_a_compressor_counts_in_the_models_tokens(tiny_model, tmp_path):
    def length(*arguments):
        found = check_broken(tmp_path, "flowkv", "idle", "--only=an epoch", *arguments)
        [rule] = found["broken"]
        return found["measures"][rule]["length in tokens"]["figure"]

    assert length("--model", tiny_model) != length()


@pytest.mark.parametrize("name", [name for name, it in SPEAKERS.items() if it.template])
def test_a_reply_format_reads_the_models_calls(name, tmp_path):
    speaker = SPEAKERS[name]
    model = ["--model", SpeakingModel(tmp_path, speaker, speaker.template).folder, "--only=model's"]
    found = check(tmp_path, SHIPPED / f"{speaker.format}.so", *model)
    assert found["passed"], found
    assert_caught(check(tmp_path, SHIPPED / "llama-json.so", *model), "does not fit")


@pytest.mark.parametrize(("form", "name"), [("hermes", "hermes"), ("llama3", "llama-json")])
def test_a_reply_format_without_tokens_does_too(form, name, tmp_path):
    model = tiny_models.write_folder(tmp_path / "tiny", chat_template=tool_templates.template(form))
    assert check(tmp_path, SHIPPED / f"{name}.so", "--model", model, "--only=model's")["passed"]
