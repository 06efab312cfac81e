"""Image processors and vision families from outside, and what `reprise check` says of them."""

import shutil

import numpy as np
import pytest
from tokenizers import Tokenizer

from support import picture_feeds, tiny_models
from support.command import build_folder
from support.logits import our_step
from support.pictures import noise, saved, showing
from support.plugins import build_plugins, check
from support.server import Server
from support.talk import HEADER

SHIPPED = build_folder() / "lib/reprise/plugins"
OUTSIDE = build_folder() / "tests/plugins/pictures"
IMAGE = noise(0, 40, 24)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.write_folder(tmp_path_factory.mktemp("models") / "m", "qwen35", vision=True)


@pytest.fixture
def ask(model, tmp_path):
    """Starts a server on the family "altered" and the test's one cache, and shows it IMAGE."""

    def ask(settings, *folders):
        paths = [str(each) for each in (*folders, OUTSIDE)]
        settings = {"plugins.path": paths, "model.weights": "as-stored"} | settings
        environment = {"REPRISE_TEST_SOUND": str(SHIPPED / "qwen35.so")}
        with Server(model, tmp_path, settings, environment) as server:
            request = {"max_tokens": 1, "logprobs": True, "top_logprobs": 10}
            messages = [showing(saved(IMAGE)), {"role": "user", "content": "2" * 300}]
            reply = server.post("/v1/chat/completions", messages=messages, **request)
            assert "family altered" in server.log()
            return reply

    return ask


def top_scores(reply):
    return [it["logprob"] for it in reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]]


def best_of(logits):
    return np.sort(logits - np.logaddexp.reduce(logits))[::-1][:10]


@pytest.mark.parametrize("rope_axes", [True, False])
def test_a_family_that_names_no_processor_gets_the_positions_that_its_rope_takes(
    rope_axes, ask, model
):
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json")).compile()
    before = tokenizer.encode("<|im_start|>user\n1<|vision_start|>").ids
    after = f"<|vision_end|><|im_end|>\n<|im_start|>user\n{'2' * 300}<|im_end|>\n{HEADER}"
    after, rows = tokenizer.encode(after).ids, picture_feeds.encode(model, np.array(IMAGE))
    in_a_grid = picture_feeds.logits(model, [before, rows, after])
    in_turn = our_step(model, "main", [*before, *[-1] * 15, *after], embeddings=rows).outputs
    right, wrong = (in_a_grid, in_turn) if rope_axes else (in_turn, in_a_grid)

    ours = top_scores(ask({"plugin.altered.rope_axes": rope_axes}))
    assert np.abs(best_of(right[-1]) - ours).max() < 1e-4 < np.abs(best_of(wrong[-1]) - ours).max()


def test_a_processor_with_another_option_or_binary_gets_none_of_the_old_pages(ask, tmp_path):
    settings = {"plugin.altered.processor": "flawed"}
    first, again = ask(settings), ask(settings)
    assert again["reprise"]["reused"] >= 256 and top_scores(again) == top_scores(first)

    darker = ask(settings | {"plugin.flawed.fault": "darker"})
    assert darker["reprise"]["reused"] < 20 and top_scores(darker) != top_scores(first)

    (tmp_path / "mended").mkdir()
    with open(shutil.copy(OUTSIDE / "flawed.so", tmp_path / "mended"), "ab") as binary:
        binary.write(b"mended")
    assert ask(settings, tmp_path / "mended")["reprise"]["reused"] < 20


def test_a_missing_processor_stops_the_start(ask):
    with pytest.raises(AssertionError, match=r'no image-processor plugin is named "absent"'):
        ask({"plugin.altered.processor": "absent"})


def test_the_example_keeps_its_rules_and_serves(installed, ask, model, tmp_path):
    source, option = installed / "share/reprise/examples/square", f"-DCMAKE_PREFIX_PATH={installed}"
    built = build_plugins(source, tmp_path / "build", option)
    assert check(tmp_path, built / "square.so", "--model", model)["passed"]
    square = ask({"plugin.altered.processor": "square", "plugin.square.after": "00"}, built)
    assert square["usage"]["prompt_tokens"] == ask({})["usage"]["prompt_tokens"] - 15 + 64 + 2


@pytest.mark.parametrize("plugin", [SHIPPED / "qwen-vl.so", OUTSIDE / "flawed.so"])
def test_a_sound_processor_keeps_every_rule(plugin, model, tmp_path):
    found = check(tmp_path, plugin, "--model", model)
    assert (found["broken"], found["skipped"]) == ({}, {})


@pytest.mark.parametrize(
    ("fault", "rule", "detail"),
    [
        ("silent", "it opens without attributes", "it gave no reason"),
        ("wide", "as wide as the encoder", "51 values, and the encoder's 50"),
        ("too many", "within the traits", "more than `picture_tokens`"),
        ("own positions", "plain positions", "only one axis"),
        ("thin", "of any shape", "it is too thin"),
        ("unwritten", "writes all patches", "left a value unwritten"),
        ("memory", "the pixels alone", "depend on other calls"),
        ("no blue", "each colour", "the same without blue"),
        ("no identity", "its identity covers", "the attribute mean"),
    ],
)
def test_a_fault_breaks_its_rule(fault, rule, detail, model, tmp_path):
    settings = {"plugin.flawed.fault": fault}
    found = check(tmp_path, OUTSIDE / "flawed.so", "--model", model, settings=settings)
    [said] = [said for name, said in found["broken"].items() if rule in name]
    assert detail in said
