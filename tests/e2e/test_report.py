"""`reprise report` passes a sound backend, and tells what a broken one does."""

import getpass
import json
import os
import re
import shutil

import pytest

from support.command import build_folder
from support.report import CHECKED, SAMPLES, SHIPPED, TIMED, installed_report, report
from support.server import clean_environment, run, set_flags

SCENES = ["Prefill", "Decode", "Batch", "Drafts", "Export", "Picture"]


def on_cpu(scratch, *arguments):
    return report(scratch, *arguments, environment=clean_environment(scratch))


def on_broken(scratch, fault, *arguments, **variables):
    """The cpu backend under another name, with that fault."""
    path = set_flags({"plugins.path": [str(build_folder() / "tests/plugins/broken")]})
    variables |= {"REPRISE_TEST_SOUND": str(SHIPPED / "cpu.so"), "REPRISE_TEST_FAULT": fault}
    environment = clean_environment(scratch) | variables
    return report(scratch, "broken", *path, *arguments, environment=environment)


def with_samples(scratch, samples):
    """The flags for a copy of the family llama, which has these samples."""
    folder = scratch / "plugins"
    folder.mkdir()
    shutil.copy(SHIPPED / "llama.so", folder)
    if samples is not None:
        (folder / "llama.samples.json").write_text(json.dumps(samples))
    return set_flags({"plugins.path": [str(folder)]})


def test_every_family_has_a_sample_and_every_sample_passes(tmp_path):
    found = on_broken(tmp_path, "", "--only", ",".join(CHECKED))
    assert found.status == 0 and "**Passed.**" in found.text, found.text
    assert found.models() == set(CHECKED)
    tried = {SAMPLES[name].get("architecture") for name in CHECKED if "part" not in SAMPLES[name]}
    for plugin in json.loads(run(tmp_path, "plugins", "--json").stdout)["plugins"]:
        assert not plugin["architectures"] or tried & set(plugin["architectures"]), plugin["name"]
    rows = found.table("Results")
    assert {row["KV"] for row in rows} == {"off", "q8", "q4"}
    [hybrid] = (row for row in rows if (row["Model"], row["KV"]) == ("qwen35", "q8"))
    assert all(float(hybrid[scene].split()[0]) > 0 for scene in SCENES)


def test_with_no_backend_named_it_takes_that_of_auto_and_says_why(tmp_path):
    found = on_cpu(tmp_path, "--only=bert")
    assert found.status == 0, found.text
    assert "- Backend: cpu, which has the highest priority" in found.text
    assert "- Compared with: the reference" in found.text
    backends = {row["Backend"]: row for row in found.table("Backends")}
    assert backends.keys() >= {"cpu", "cuda", "metal", "vulkan", "xdna"}
    assert all(row["Verdict"] and row["Its probe says"] for row in backends.values())
    refused = on_cpu(tmp_path, "xdna")
    assert refused.status == 1 and "xdna cannot run here" in refused.section("Failures")


@pytest.mark.parametrize(
    ("fault", "model", "first_scene"),
    [
        ("empty tokens", "glm", "export"),
        ("empty state", "qwen3-next", "export"),
        ("empty window", "gpt-oss", "export"),
        ("other tokens", "llama", "export"),
        ("empty shortlists", "llama", "decoding"),
        ("keeps none", "qwen35", "drafts"),
    ],
)
def test_a_wrong_result_fails_from_its_scene_on(fault, model, first_scene, tmp_path):
    found = on_broken(tmp_path, fault, f"--only={model}")
    assert found.status == 1 and "**FAILED" in found.text
    assert found.section("Failures").lstrip().startswith(f"{model} FAILED in {first_scene}")
    assert "ok" not in {row["Result"] for row in found.table("Results")}


def test_an_abort_is_a_line_with_the_last_output_and_nothing_private(tmp_path):
    home = tmp_path / "Ada Byron"
    private = [f"{home}/lib/driver.so", "/srv/ada/kernel.cu:94", "sk-hush", getpass.getuser()]
    found = on_broken(
        tmp_path,
        "abort",
        "--only=llama,smolvlm-vision",
        "--set=server.api_key=sk-hush",
        HOME=str(home),
        REPRISE_TEST_LAST_WORDS=" ".join(private) + "\n## <b>",
    )
    assert found.status == 1 and found.models() == {"smolvlm-vision"}
    failures = found.section("Failures")
    assert "llama FAILED in drafts: it crashed: Abort" in failures
    assert "    device lost: .../driver.so .../kernel.cu:94 KEY USER\n    ## <b>\n" in failures
    assert "line 4999 of" in failures and "line 4000 of" not in failures
    assert not re.search(f"Byron|hush|{re.escape(str(build_folder()))}", found.text)


def test_a_hang_fails_and_the_end_of_the_time_cuts(tmp_path):
    hung = on_broken(tmp_path, "hang", "--only=llama", "--timeout=2")
    assert hung.status == 1 and "not return within 2 s" in hung.section("Failures")
    late = on_broken(tmp_path, "hang", "--only=llama,qwen3", "--seconds=1")
    assert late.status == 2 and "**Incomplete" in late.text and not late.section("Failures")
    assert re.search("the time ended|lack of time", late.section("Cut"))


def test_a_timed_model_has_llama_benchs_tests_and_the_layers_that_fit(tmp_path):
    def timed(repeats):
        patch = {"layers": {"kinds": "a", "repeats": repeats}, "settings": {"context_length": 4608}}
        return {"extends": "llama", "timed": "a toy"} | patch

    flags = with_samples(tmp_path, {"llama": SAMPLES["llama"], "toy": timed(1), "deep": timed(999)})
    found = on_cpu(tmp_path, "cpu", *flags, "--only=toy")
    assert found.status == 0, found.text
    speeds = {row["Test"]: float(row["Tokens/s"].split()[0]) for row in found.table("Speed")}
    assert list(speeds) == ["pp512", "tg128", "tg128 x 4", "tg128 @ d4096", "pp512 @ d4096"]
    assert min(speeds.values()) > 0
    cut = on_cpu(tmp_path, "cpu", *flags, "--only=deep", "--set=memory.limit=516M")
    assert cut.status == 0, cut.text
    assert "deep: 998 of its 999 layers, for lack of memory" in cut.section("Cut")
    assert {row["Layers"] for row in cut.table("Speed")} == {"1 of 999"}


def test_a_family_without_samples_is_named(tmp_path):
    found = on_cpu(tmp_path, "cpu", *with_samples(tmp_path, None), "--only=bert")
    assert found.status == 0 and "the family llama, which has no samples" in found.section("Cut")


@pytest.mark.parametrize(
    ("samples", "arguments", "words"),
    [
        ({"x": {"extends": "y"}}, [], 'llama.samples.json: sample "x"'),
        ({"x": SAMPLES["llama"] | {"tensors": {"a": ["Q9", [4]]}}}, [], "a has no known type"),
        ({"bert": SAMPLES["llama"]}, [], "another family's sample has that name"),
        (None, ["--only=gpt2"], 'no model is named "gpt2"; choose from bert'),
        (None, ["--output=absent/report.md"], "give --output another file"),
        (None, ["abacus"], 'no backend plugin is named "abacus"'),
    ],
)
def test_what_is_wrong_is_said_before_any_work(samples, arguments, words, tmp_path):
    result = run(tmp_path, "report", *with_samples(tmp_path, samples), *arguments)
    assert (result.returncode, result.stdout) == (1, "") and words in result.stderr


@pytest.mark.skipif(not os.environ.get("REPRISE_TEST_FULL"), reason="./run test --full runs it")
def test_the_installed_program_reports_on_cpu_by_itself(tmp_path):
    found = installed_report(tmp_path, "cpu")
    assert found.status == 0 and found.models() == set(CHECKED)
    assert found.models("Speed") >= {"qwen3-0.6b", "qwen35-0.8b"}
    assert all(name in found.section("Speed") + found.section("Cut") for name in TIMED)
    assert not list((tmp_path / "home").iterdir())
