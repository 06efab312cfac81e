"""`reprise check` passes the shipped plugins, and names what a broken one breaks."""

import re
import shutil
import subprocess
import sys

import pytest

from support import npu, tiny_models
from support.plugins import BROKEN, SHIPPED, check, check_broken, faults_and_gaps
from support.server import clean_environment, program, run


@pytest.mark.parametrize("isa", ["auto", "portable"])
def test_cpu_keeps_every_rule(isa, tiny_model, tmp_path):
    found = check(
        tmp_path, SHIPPED / "cpu.so", "--model", tiny_model, settings={"plugin.cpu.isa": isa}
    )
    assert faults_and_gaps(found) == {} and len(found["ok"]) > 100


@pytest.mark.parametrize(
    "name",
    ["llama", "qwen3", "q8", "q4", "ram", "disk", "density", "lru", "cost", "suffix", "flowkv"],
)
def test_shipped_plugins_pass_without_a_model(name, tmp_path):
    found = check(tmp_path, SHIPPED / f"{name}.so")
    assert found["passed"], found
    assert not list(tmp_path.rglob("*.blob"))


@pytest.mark.parametrize("name", ["qwen35", "mtp", "model", "pflash"])
def test_shipped_plugins_pass_with_a_model(name, tmp_path):
    model = tiny_models.write_folder(tmp_path / "tiny", "qwen35", mtp=True, context=2048)
    helper = {"plugin.model.source": str(model)} if name == "model" else {}
    found = check(tmp_path, SHIPPED / f"{name}.so", "--model", model, settings=helper)
    assert faults_and_gaps(found) == {}


def test_xdna_passes_on_the_simulator_and_a_delegate_that_idles_does_not(tmp_path):
    settings = npu.settings(npu.write_kernel(tmp_path / "kernels"), force=True)
    found = check(tmp_path, SHIPPED / "xdna.so", settings=settings)
    assert found["passed"] and "op add agrees with the reference" in found["skipped"]
    assert len([rule for rule in found["ok"] if "matmul" in rule or "weights" in rule]) == 26
    assert not check(
        tmp_path, SHIPPED / "xdna.so", settings=settings | {"plugin.xdna.force": False}
    )["passed"]
    failing = {"environment": {"REPRISE_TEST_NPU_FAILS_AT": "2"}}
    broken = check(tmp_path, SHIPPED / "xdna.so", settings=settings, **failing)["broken"]
    assert "timed out" in broken["hybrid model: batching changes nothing"]
    renamed = {key.replace("xdna", "broken"): it for key, it in settings.items() if "xdna" in key}
    broken = check_broken(tmp_path, "xdna", "", settings=renamed)["broken"]
    assert [rule for rule in broken if rule.startswith("op ")] == [
        "op matmul agrees with the reference",
        "op matmul agrees at a real model's sizes",
    ]


@pytest.mark.parametrize(
    ("sound", "fault", "rule", "detail"),
    [
        ("cpu", "wrong op", "op gelu agrees", "row 0: the error is"),
        ("cpu", "inexact", "model: ", "claims to be exact, but the bits differ"),
        ("cpu", "empty state", "hybrid model: ", "the error is"),
        ("cpu", "empty tokens", " model: ", "after an import"),
        ("cpu", "other tokens", "an export that was begun", "other bytes"),
        ("cpu", "empty shortlists", "shortlists", "an unknown id"),
        ("cpu", "takes anything", "it refuses an op", "unheard_of"),
        ("cpu", "crash", "forks and truncation", "it crashed"),
        ("llama", "", "refuses an empty checkpoint", "it gave a graph"),
        ("q8", "layout", "", "another size"),
        ("q4", "loss", "", " is allowed"),
        ("ram", "", "`remove` agree", "the wrong blobs are there"),
        ("lru", "no number", "a rank is a number", "has no number"),
        ("lru", "hang", "a rank is a number", "did not return within 2 s"),
        ("suffix", "", "within their bounds", "more than `most`"),
        ("flowkv", "", "changes that the host takes", "turn"),
        ("lru", "newer ABI", "it loads", "built for ABI 2"),
    ],
)
def test_a_fault_breaks_its_rules_and_no_others(sound, fault, rule, detail, tmp_path):
    found = check_broken(tmp_path, sound, fault, *(["--timeout=2"] if fault == "hang" else []))
    assert found["broken"] and not found["passed"]
    for name, said in found["broken"].items():
        assert rule in name and detail in said
    if fault == "crash":
        assert "hybrid model: a full pool says so, and changes nothing" in found["ok"]


def test_a_plugin_whose_work_cannot_be_tried_does_not_pass(tmp_path):
    assert "it takes a plain decoder" in check_broken(tmp_path, "cpu", "takes nothing")["broken"]
    found = check(tmp_path, SHIPPED / "mtp.so")
    assert not found["passed"] and all("--model" in it for it in found["skipped"].values())


def test_a_pass_on_next_to_nothing_says_so(tmp_path):
    without_samples = shutil.copy(SHIPPED / "llama.so", tmp_path)
    for plugin in (without_samples, SHIPPED / "bpe.so"):
        last = run(tmp_path, "check", plugin).stdout.splitlines()[-1]
        assert last.endswith("next to none of its work was tried; add --model")
    assert [check(tmp_path, SHIPPED / it)["caveat"] for it in ("llama.so", "q8.so")] == ["", ""]


@pytest.mark.parametrize("name", ["llama", "q8", "lru"])
@pytest.mark.parametrize("model", ["./absent", "."])
def test_a_model_that_does_not_open_is_no_fault_of_the_plugin(name, model, tmp_path):
    result = run(tmp_path, "check", SHIPPED / f"{name}.so", "--model", tmp_path / model)
    assert (result.returncode, result.stdout) == (1, "") and str(tmp_path) in result.stderr


def test_the_measured_error_stands_beside_its_bound(tmp_path):
    result = run(tmp_path, "check", SHIPPED / "cpu.so", "--only", "type Q4_0")
    [line] = [it for it in result.stdout.splitlines() if "Q4_0" in it]
    figures = re.findall(r"(error|scale error|bias) (\S+) \(bound (\S+)\)", line)
    assert [it[0] for it in figures] == ["error", "scale error", "bias"]
    assert all(0 < float(figure) < float(bound) < 0.04 for _, figure, bound in figures)
    assert result.returncode == 0 and "5 ok, 0 broken, 0 skipped" in result.stdout
    result = run(tmp_path, "check", SHIPPED / "cpu.so", "--only", "unheard of")
    assert result.returncode == 1 and "leave out --only" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_only_a_process_that_was_started_anew_loads_the_plugin(tmp_path):
    spoiled = {
        "REPRISE_TEST_SOUND": str(SHIPPED / "ram.so"),
        "REPRISE_TEST_FAULT": "tells its arguments",
    }
    result = subprocess.run(
        [program(), "check", BROKEN],
        env=clean_environment(tmp_path) | spoiled,
        capture_output=True,
        text=True,
    )
    [arguments] = [it for it in result.stderr.splitlines() if "broken.so" in it]
    assert result.returncode == 0 and "--child=0" in arguments


def test_a_file_that_is_no_plugin_is_named(tmp_path):
    (tmp_path / "notes.so").write_text("not a library")
    result = run(tmp_path, "check", "notes.so")
    assert result.returncode == 1 and "notes.so: 0 ok, 1 broken" in result.stdout
    assert "it cannot be loaded" in result.stdout
    assert '"absent.so" is not a file' in run(tmp_path, "check", "absent.so").stderr
