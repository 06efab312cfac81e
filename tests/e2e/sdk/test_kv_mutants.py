"""`reprise check` passes sound KV quantizers, and catches each of many small faults in them."""

import pytest

from support import tiny_models
from support.command import build_folder
from support.plugins import check, check_broken

MUTANTS = build_folder() / "tests/plugins/kv_mutant"
FINE = ["q8", "bf16"]
EIGHT_BITS = [*FINE, "own q8", "range 8", "e5m2"]
FOUR_BITS = [*EIGHT_BITS, "q4", "plain q4", "own q4", "range 4"]
SOUND = [*FOUR_BITS, "range 2"]
CLOSE, BIAS, ALONE = "a row comes back close", "at their size", "the row alone"
ROWS = "the model's keys and values come back close"
LOSS = "the model loses no more than its bits explain"
# Each fault, the quantizers whose own rounding is too fine to excuse it, and the rule that breaks.
FAULTS = [
    ("30% too large", FOUR_BITS, CLOSE),
    ("30% too small", FOUR_BITS, CLOSE),
    ("30% of noise", FOUR_BITS, CLOSE),
    ("10% of noise", [*EIGHT_BITS, "q4"], CLOSE),
    ("1% of noise", FINE, CLOSE),
    ("5% too large", FOUR_BITS, BIAS),
    ("5% too small", FOUR_BITS, BIAS),
    ("1% too large", EIGHT_BITS, BIAS),
    ("offset", FOUR_BITS, BIAS),
    ("truncates", ["e5m2", "range 8", "range 4", "range 2"], BIAS),
    ("drops the last value", FOUR_BITS, BIAS),
    ("swaps two values", SOUND, BIAS),
    ("flips a sign", SOUND, BIAS),
    ("clips at 64", FOUR_BITS, CLOSE),
    ("flushes below 0.008", FOUR_BITS, CLOSE),
    ("zero is not zero", SOUND, CLOSE),
    ("stops at 256", FOUR_BITS, CLOSE),
    ("takes whole 64s", FOUR_BITS, CLOSE),
    ("leaves a value", SOUND, CLOSE),
    ("writes on", SOUND, CLOSE),
    ("decodes on", SOUND, CLOSE),
    ("remembers", SOUND, ALONE),
    ("keeps a bit", ["q8", "q4"], ALONE),
    ("decodes otherwise", ["q8", "q4"], "a layout of GGUF's"),
]


@pytest.fixture
def checked(tmp_path):
    def checked(sound, fault="", *arguments):
        plugin = "by-layer" if sound == "by-layer" else "kv-mutant"
        environment = {"REPRISE_TEST_SOUND": sound, "REPRISE_TEST_FAULT": fault}
        return check(tmp_path, MUTANTS / f"{plugin}.so", *arguments, environment=environment)

    return checked


@pytest.fixture(scope="module")
def odd_model(tmp_path_factory):
    """No made-up row has the size of its heads."""
    folder = tmp_path_factory.mktemp("models") / "odd"
    return f"--model={tiny_models.write_folder(folder, head_size=160, layers=3)}"


@pytest.mark.parametrize("sound", [*SOUND, "by-layer"])
def test_a_sound_quantizer_passes(sound, checked, odd_model):
    found = checked(sound, "", odd_model)
    assert found["passed"] and {ROWS, LOSS} <= set(found["ok"]), found


@pytest.mark.parametrize(("fault", "sounds", "rule"), FAULTS, ids=[it[0] for it in FAULTS])
def test_a_fault_is_caught(fault, sounds, rule, checked):
    assert [it for it in sounds if rule not in "\n".join(checked(it, fault)["broken"])] == []


@pytest.mark.parametrize("fault", ["5% too large", "drops the last value", "empty blocks"])
def test_a_fault_in_one_layer_is_caught_and_placed(fault, checked):
    reasons = checked("by-layer", fault)["broken"].values()
    assert reasons and all("layer 1" in reason for reason in reasons)


def test_few_bits_excuse_no_more_than_half_a_row(checked):
    [reason] = [it for rule, it in checked("signs")["broken"].items() if CLOSE in rule]
    assert "and 0.5 is allowed" in reason


def test_a_model_shows_a_fault_that_only_its_heads_meet(checked, odd_model):
    without = checked("q8", "fails in heads of 160")
    assert without["passed"] and "--model" in without["skipped"][LOSS]
    assert set(checked("q8", "fails in heads of 160", odd_model)["broken"]) == {ROWS, LOSS}


def test_a_model_whose_heads_are_less_than_a_block_is_named(checked, tiny_model):
    assert "a head has 16" in checked("q8", "", f"--model={tiny_model}")["skipped"][LOSS]


@pytest.mark.parametrize(
    ("fault", "reason"), [("all as keys", "as many bytes"), ("all as values", "the error is")]
)
def test_a_backend_that_uses_one_quantizer_for_all_rows_is_caught(fault, reason, tmp_path):
    [said] = check_broken(tmp_path, "cpu", fault, "--only", "quantizer chose")["broken"].values()
    assert reason in said


def test_the_figures_are_those_of_theory(checked):
    """A step is the block's peak over 127, and the peak of 32 normal values is about 2.4."""
    measures = checked("q8")["measures"]
    figures = next(it for rule, it in measures.items() if CLOSE in rule)["error"]
    assert 0.002 < figures["figure"] < 1.1 * 2.4 / 127 / 12**0.5
    assert figures["bound"] == pytest.approx(1.3 * figures["figure"], rel=0.01)


@pytest.mark.parametrize("sound", ["q4", "e5m2"])
def test_a_real_models_rows_and_loss_are_within_the_bounds(sound, checked, real_model):
    found = checked(sound, "", f"--model={real_model}")
    assert found["passed"] and found["measures"][LOSS]["mean KL"]["figure"] > 0.005, found
