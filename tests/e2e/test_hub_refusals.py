"""A model on the hub that cannot run is refused before its weights are downloaded."""

import json
from pathlib import Path

import numpy as np
import pytest

from support import tiny_models
from support.command import refuse, succeed
from support.gguf_files import Contents, Tensor, Type
from support.mock_hub import REPOSITORY, MockHub

COMMANDS = [["pull"], ["serve", "--port=0"]]
BALLAST = bytes(16 << 20)


@pytest.fixture
def hub():
    mock = MockHub({})
    yield mock
    mock.close()


@pytest.fixture
def env(hub, tmp_path):
    return {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path / "home"}


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(hub, tmp_path):
    hub.files = files_of(tiny_models.write_folder(tmp_path / "folder"))


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("config.json", {"model_type": "mamba9"}, 'unknown architecture "mamba9"'),
        ("config.json", {"quantization_config": {"quant_method": "awq"}}, '"awq"'),
        ("config.json", {"quantization": {"bits": 4}}, "MLX"),
        ("tokenizer.json", {"model": {"type": "Unigram"}}, '"Unigram"'),
    ],
)
def test_a_folder(hub, env, command, name, change, reason):
    hub.files[name] = json.dumps(json.loads(hub.files[name]) | change).encode()
    assert reason in refuse(*command, REPOSITORY, env=env)
    assert hub.sent == 0


@pytest.mark.usefixtures("folder")
def test_tokenizer_plugins_are_asked_about_a_folder_without_tokenizer_json(hub, env):
    del hub.files["tokenizer.json"]
    hub.files["tokenizer.model"] = b"pieces"
    refusal = refuse("pull", REPOSITORY, env=env)
    assert "SentencePiece" in refusal and "plugins.path" in refusal
    assert "tokenizer.model" in hub.downloads() and hub.sent == 0


def ternary(contents):
    last = list(contents.tensors)[-1]
    contents.tensors[last] = Tensor(np.zeros((4, 54), np.uint8), Type.TQ1_0)


GGUF_FAULTS = {
    'unknown architecture "mamba9"': lambda c: c.settings.update(
        {"general.architecture": "mamba9"}
    ),
    '"falcon"': lambda c: c.settings.update({"tokenizer.ggml.pre": "falcon"}),
    "blk.0.attn_norm.weight": lambda c: c.tensors.pop("blk.0.attn_norm.weight"),
    "TQ1_0": ternary,
}


def publish_gguf(hub, tmp_path, change, **options):
    """The header is longer than the first range that is read."""
    contents = Contents(tiny_models.write_gguf(tmp_path / "whole.gguf"))
    contents.settings["general.description"] = "x" * 400_000
    change(contents)
    (tmp_path / "published").mkdir()
    contents.write(tmp_path / "published/m.gguf", **options)
    hub.files = {name: data + BALLAST for name, data in files_of(tmp_path / "published").items()}


@pytest.mark.parametrize("options", [{}, {"split_max_tensors": 8}], ids=["whole", "split"])
@pytest.mark.parametrize("reason", GGUF_FAULTS)
def test_a_gguf_file(hub, env, tmp_path, reason, options):
    publish_gguf(hub, tmp_path, GGUF_FAULTS[reason], **options)
    assert (len(hub.files) > 2) == bool(options)
    hub.files["mmproj-F16.gguf"] = BALLAST
    for command in COMMANDS:
        hub.sent = 0
        assert reason in refuse(*command, REPOSITORY, env=env)
        assert hub.downloads() == [] and hub.sent < len(BALLAST) / 4


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b"", "is empty"), (b"PK\3\4" * 9, "not a GGUF file"), (b"GGUF\3\0\0\0\1", "truncated")],
)
def test_what_is_no_gguf_file(hub, env, data, reason):
    hub.files = {"m.gguf": data}
    assert reason in refuse("pull", REPOSITORY, env=env)
    assert hub.downloads() == []


@pytest.mark.parametrize("faults", [["cut", 503], [None, "cut"], ["no range"] * 9])
def test_a_header_is_read_despite_faults(hub, env, tmp_path, faults):
    publish_gguf(hub, tmp_path, lambda contents: None)
    hub.faults["m.gguf"] = list(faults)
    path = Path(succeed("pull", REPOSITORY, env=env).stdout.strip())
    assert path.read_bytes() == hub.files["m.gguf"]


def test_of_a_list_the_next_is_taken(hub, env, tmp_path):
    publish_gguf(hub, tmp_path, ternary)
    hub.files["m-F32.gguf"] = (tmp_path / "whole.gguf").read_bytes()
    result = succeed("pull", f"--set=model.source=['{REPOSITORY}:m.gguf', '{REPOSITORY}']", env=env)
    assert "passing over" in result.stderr and hub.downloads() == ["m-F32.gguf"]
