"""The xdna backend, on a simulated NPU that enforces the driver's contract."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from support import npu, real_models, tiny_models
from support.logits import agreement, our_logits, sample_text
from support.server import Server, run, set_flags
from support.talk import Talk

SCRIPT = Path(__file__).parents[2] / "scripts/xdna_kernels.py"
TOKENS = list(range(20, 120))


@pytest.fixture
def kernels(tmp_path):
    return npu.write_kernel(tmp_path / "kernels")


def logits(model, tokens, settings):
    return our_logits(model, tokens, *(flag[len("--set=") :] for flag in set_flags(settings)))


def complete(server, count=8):
    request = {"prompt": TOKENS, "max_tokens": count, "temperature": 0, "logprobs": 1}
    return server.post("/v1/completions", **request, ignore_eos=True)["choices"][0]


def counted(model, scratch, settings, count=8):
    """The reply, the log, and the launches, uploads and dequantizations."""
    with Server(model, scratch, settings | {"use.tiers": [], "use.drafter": "off"}) as server:
        reply = complete(server, count)
    counts = re.search(r"(\d+) launches, (\d+) uploads of weights, (\d+) dequant", server.log())
    assert "warning" not in server.log()
    return reply, server.log(), list(map(int, counts.groups()))


@pytest.mark.parametrize("architecture", ["qwen2", "qwen35"])
@pytest.mark.parametrize("shape", [(32, 32, 32), (64, 96, 160), (256, 512, 512)], ids=str)
def test_any_kernel_serves_any_matrix(architecture, shape, tmp_path):
    model = tiny_models.write_folder(tmp_path / "model", architecture)
    on_npu = npu.settings(npu.write_kernel(tmp_path / "kernels", *shape), force=True)
    assert 0 < agreement(logits(model, TOKENS, {}), logits(model, TOKENS, on_npu)).kl < 0.01


def test_smollm2_agrees_with_cpu(tmp_path):
    folder = real_models.smollm2()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    # Over 128 tokens, any change in rounding moves the mean by a fifth.
    tokens = tokenizer.encode(sample_text()).ids[:512]
    on_npu = npu.settings(npu.write_kernel(tmp_path, 32, 576, 768), force=True)
    found = agreement(logits(folder, tokens, {}), logits(folder, tokens, on_npu))
    print(f"SmolLM2-135M on the simulated NPU: {found}")
    assert 0 < found.kl < 0.01


def test_small_products_stay_on_the_cpu_unless_forced(tiny_model, kernels, tmp_path):
    def launches(count, **options):
        return counted(tiny_model, tmp_path, npu.settings(kernels, **options), count)[2][0]

    pays_from_8_rows = {"launch_work": 8 * 64 * 32}
    assert 0 < launches(2, **pays_from_8_rows) == launches(9, **pays_from_8_rows)
    assert launches(2, force=True) < launches(9, force=True)


def test_the_cache_changes_the_counts_and_the_ledger_but_not_the_text(
    tiny_model, kernels, tmp_path, start
):
    def with_cache(count, **options):
        return counted(tiny_model, tmp_path, npu.settings(kernels, force=True, **options), count)

    kept, log, (launches, *once) = with_cache(8)
    assert re.search(r"takes (\d+) of \1 .* keeps \1 of them .*\(auto, with no floor\)", log)
    assert with_cache(2, cache="on")[2][1:] == once
    packed, log, counts = with_cache(8, cache="off")
    assert "keeps 0 of them" in log and "plugin.xdna.cache is off" in log
    assert packed == kept and counts == [launches, *(8 * each for each in once)]
    assert "keeps 0 of them" in with_cache(1, cache_floor="1G")[1]

    def charged(cache):
        server = start(npu.settings(kernels, force=True, cache=cache))
        parts = server.health()["memory"]["accounts"][0]["parts"]
        return next(part["bytes"] for part in parts if part["name"] == "weights")

    assert charged("on") - charged("off") >= once[0] * 64 * 32


def test_a_changed_weight_file_is_never_served_the_old_copy(kernels, tmp_path):
    settings = npu.settings(kernels, force=True)
    model = tiny_models.write_gguf(tmp_path / "tiny.gguf", seed=1)
    before = counted(model, tmp_path, settings)[0]
    tiny_models.write_gguf(model, seed=2)
    after = counted(model, tmp_path, settings)[0]
    assert before != after == counted(model, tmp_path, settings | {"plugin.xdna.cache": "off"})[0]


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_forced_it_is_exact_over_appends_and_a_restart(architecture, kernels, tmp_path):
    model = tiny_models.write_folder(tmp_path / "model", architecture, context=1024)
    talk = Talk(Tokenizer.from_file(str(model / "tokenizer.json")).compile())
    settings = npu.settings(kernels, force=True)
    with Server(model, tmp_path, settings) as server:
        assert "a simulated NPU" in server.log()
        assert ("not exact" in server.log()) == (architecture == "qwen35")
        talk.say(server, 150)
        talk.append(server)
    with Server(model, tmp_path, settings) as server:
        turn = talk.append(server)
        assert turn.source == "disk"
    with Server(model, tmp_path, settings | {"use.tiers": []}) as cold:
        talk.check_answer(cold, turn)


def test_a_failed_launch_is_a_warning_and_the_reply_goes_on(start, kernels):
    settings = npu.settings(kernels, launch_work=8 * 64 * 32)
    server = start(settings, environment={"REPRISE_TEST_NPU_FAILS_AT": "5"})
    assert len(complete(server)["logprobs"]["tokens"]) == 8
    assert server.log().count("timed out; its ops run on the CPU until a restart") == 1


def test_a_failed_launch_fails_an_exact_request_and_no_other(start, kernels):
    settings = npu.settings(kernels, force=True)
    server = start(settings, environment={"REPRISE_TEST_NPU_FAILS_AT": "50"})
    failed = server.request("POST", "/v1/completions", {"prompt": TOKENS})
    assert failed.status == 500 and b"timed out" in failed.body
    assert complete(server) == complete(start(settings))


def test_auto_never_takes_it_and_its_absence_stops_the_start(tiny_model, kernels, tmp_path):
    flags = set_flags(npu.settings(kernels) | {"use.backend": "auto"})
    assert "xdna runs only when use.backend names it" in run(tmp_path, "config", *flags).stderr
    if Path("/dev/accel").exists():
        return
    plugins = json.loads(run(tmp_path, "plugins", "--json").stdout)["plugins"]
    [verdict] = (it for it in plugins if it["name"] == "xdna")
    assert not verdict["usable"] and "there is no NPU" in verdict["detail"]
    result = run(tmp_path, "serve", tiny_model, "--port=0", "--profile=xdna")
    assert result.returncode == 1 and verdict["detail"] in result.stderr


@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        ("final_32x64x32_8x32x32_1c.xclbin", None, "there is no kernel in plugin.xdna.kernels"),
        ("final_32x64x32_8x32x32_1c.xclbin", "junk", "the NPU refuses"),
        ("final_40x64x32_8x32x32_1c.xclbin", "", "no multiple of its tiles"),
        ("insts_32x64x32_8x32x32_1c.txt", None, "lacks its file of instructions"),
        ("insts_32x64x32_8x32x32_1c.txt", "junk!", "is not a stream of instructions"),
    ],
)
def test_bad_kernel_files_are_named(file, content, complaint, tiny_model, kernels, tmp_path):
    if content is None:
        (kernels / file).unlink()
    else:
        (kernels / file).write_text(content)
    result = run(tmp_path, "serve", tiny_model, "--port=0", *set_flags(npu.settings(kernels)))
    assert result.returncode == 1 and complaint in result.stderr.splitlines()[-1]


def shapes(model, name="strix"):
    command = [sys.executable, SCRIPT, model, "--mlir-aie=.", f"--npu={name}", "--dry-run"]
    printed = subprocess.check_output(command, text=True)
    return re.findall(r" M=256 K=(\d+) N=(\d+) ", printed)


def test_the_script_asks_for_whole_tiles_of_the_models_shapes(tmp_path):
    wanted = [("576", "256"), ("576", "768"), ("576", "1536"), ("1536", "768")]
    assert shapes(real_models.smollm2()) == wanted
    assert shapes(tiny_models.write_gguf(tmp_path / "tiny.gguf")) == shapes(
        tiny_models.write_folder(tmp_path / "tiny")
    )


@pytest.mark.parametrize(("name", "across"), [("phoenix", 128), ("strix", 256)])
def test_the_script_cuts_wide_matrices_into_strips_that_mlir_aie_can_make(name, across, tmp_path):
    widths = [8192, 8193, 9728, 14336, 16384, 16385, 17408, 25600, 53248]
    # Each has a number of inputs of its own, by which its kernel is known.
    header = json.dumps(
        {f"model.layers.{i}.up": {"shape": [width, 64 * (i + 2)]} for i, width in enumerate(widths)}
    ).encode()
    (tmp_path / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    kernels = {int(inputs): int(outputs) for inputs, outputs in shapes(tmp_path, name)}
    for i, width in enumerate(widths):
        strip = kernels[64 * (i + 2)]
        strips = math.ceil(width / (64 * across))
        assert strip % across == 0 and strip // across <= 64
        assert (strip - across) * strips < width <= strip * strips
