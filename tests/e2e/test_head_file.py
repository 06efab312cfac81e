"""A multi-token head in a GGUF file of its own, as the converter's --mtp writes it."""

from pathlib import Path

import pytest

from support import tiny_models
from support.command import refuse, succeed
from support.gguf_files import Contents
from support.mock_hub import REPOSITORY, MockHub
from support.server import Server

SETTINGS = {
    "use.drafter": "mtp",
    "use.tiers": [],
    "plugin.mtp.adaptive": False,
    "plugin.mtp.min_probability": 0,
}
MODEL, HEAD = "tiny-Q8_0.gguf", "mtp-tiny-Q8_0.gguf"


def write_apart(folder, **options):
    """Writes MODEL and HEAD into the folder, and returns a file elsewhere that has both."""
    whole = tiny_models.write_gguf(folder / "whole/tiny.gguf", "qwen35", mtp=True, **options)
    # Only digits get logits, so that a random head is often right.
    contents = Contents(whole)
    output = contents.tensors["output.weight"].data
    output[: ord("0")] = output[ord("3") :] = 0
    contents.write(whole)
    model, head = Contents(whole), Contents(whole)
    model.settings["qwen35.block_count"] -= model.settings.pop("qwen35.nextn_predict_layers")
    own = f"blk.{model.settings['qwen35.block_count']}."
    for name in list(model.tensors):
        if name.startswith(own):
            del model.tensors[name]
        elif name.startswith("blk."):
            del head.tensors[name]
    model.write(folder / MODEL)
    head.write(folder / HEAD)
    return whole


def drafting(model, scratch, environment=None):
    """A reply, with the numbers of drafted and of accepted tokens."""
    few = {str(ord(digit)): 100 for digit in "012"}
    request = {"prompt": "the rain", "max_tokens": 150, "seed": 1, "logit_bias": few}
    with Server(model, scratch, SETTINGS, environment) as server:
        reply = server.post("/v1/completions", **request)
    return reply["choices"], reply["reprise"]["drafted"], reply["reprise"]["accepted"]


def test_it_drafts_as_a_head_inside_does(tmp_path):
    whole = write_apart(tmp_path)
    expected = drafting(whole, tmp_path)
    assert 0 < expected[2] < expected[1]
    for other in ("mtp-tiny-BF16.gguf", "mtp-other-Q8_0.gguf"):
        (tmp_path / other).write_text("not to be opened")
    assert drafting(tmp_path / MODEL, tmp_path) == expected

    # The control: other weights in the file give the same reply, and other counts.
    head = Contents(tmp_path / HEAD)
    head.tensors["blk.4.nextn.eh_proj.weight"].data[:] *= -1
    head.write(tmp_path / HEAD)
    reply, *counts = drafting(tmp_path / MODEL, tmp_path)
    assert reply == expected[0] and tuple(counts) != expected[1:]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"seed": 9}, "output_norm differs"),
        ({"hidden": 96}, "width is 96"),
        ({"layers": 8}, "8 layers"),
    ],
)
def test_the_head_of_another_model_is_refused(tmp_path, options, reason):
    write_apart(tmp_path)
    write_apart(tmp_path / "other", **options)
    (tmp_path / "other" / HEAD).replace(tmp_path / HEAD)
    refusal = refuse("serve", tmp_path / MODEL, "--port=0", "--set=use.drafter=mtp")
    assert f"{HEAD} is the head of another model" in refusal and reason in refusal


def test_a_file_without_a_head_is_refused(tmp_path):
    write_apart(tmp_path)
    command = ("serve", tmp_path / MODEL, "--port=0", "--set=use.drafter=mtp")
    (tmp_path / HEAD).write_bytes((tmp_path / MODEL).read_bytes())
    assert f"{HEAD} holds no multi-token head" in refuse(*command)
    (tmp_path / HEAD).unlink()
    assert "it has no multi-token head" in refuse(*command)


def test_a_model_opens_under_the_name_of_an_ollama_blob(tmp_path):
    whole = write_apart(tmp_path)
    expected = drafting(whole, tmp_path)
    assert drafting(whole.rename(tmp_path / f"sha256-{'ab' * 32}"), tmp_path) == expected


@pytest.fixture
def hub(tmp_path):
    write_apart(tmp_path)
    files = {name: (tmp_path / name).read_bytes() for name in (MODEL, HEAD)}
    mock = MockHub(files | {"mtp-tiny-Q4_0.gguf": b"not to be read"})
    mock.env = {"HF_ENDPOINT": mock.url, "HF_HOME": str(tmp_path / "home"), "HF_HUB_OFFLINE": ""}
    yield mock
    mock.close()


def test_it_is_downloaded_once_a_drafter_needs_it(hub, tmp_path):
    succeed("pull", REPOSITORY, env=hub.env)
    assert hub.downloads() == [MODEL]
    expected = drafting(tmp_path / "whole/tiny.gguf", tmp_path)
    assert drafting(REPOSITORY, tmp_path, hub.env) == expected
    assert hub.downloads() == [MODEL, HEAD]
    hub.requests.clear()
    assert drafting(REPOSITORY, tmp_path, hub.env) == expected
    assert hub.requests == []


def test_pull_gets_and_repairs_it(hub):
    pull = ("pull", REPOSITORY, "--set=use.drafter=mtp")
    head = Path(succeed(*pull, env=hub.env).stdout.strip()).with_name(HEAD)
    head.write_bytes(b"damaged")
    succeed(*pull, env=hub.env)
    assert head.read_bytes() == hub.files[HEAD]


def test_the_head_of_another_model_is_not_downloaded(hub, tmp_path):
    write_apart(tmp_path / "other", seed=9)
    hub.files[HEAD] = (tmp_path / "other" / HEAD).read_bytes()
    assert "another model" in refuse("pull", REPOSITORY, "--set=use.drafter=mtp", env=hub.env)
    assert hub.downloads() == [MODEL]
