import json

import pytest
from tokenizers import Tokenizer

from support import tiny_models
from support.command import build_folder
from support.plugins import build_plugins, cmake
from support.talk import Talk


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """An installed tree, after it has been moved."""
    folder = tmp_path_factory.mktemp("installed")
    cmake("--install", build_folder(), "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="session")
def examples(installed, tmp_path_factory):
    """The folder of the example plugins, built on the installed SDK alone."""
    option = f"-DCMAKE_PREFIX_PATH={installed}"
    build = tmp_path_factory.mktemp("examples")
    return build_plugins(installed / "share/reprise/examples", build, option) / "plugins"


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """The shared tiny model, under the architecture of the family in tests/abi/released.c."""
    folder = tiny_models.write_folder(tmp_path_factory.mktemp("models") / "tiny", context=512)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "bare"}))
    return folder


@pytest.fixture
def talk(tiny_model):
    return Talk(Tokenizer.from_file(str(tiny_model / "tokenizer.json")).compile(), alphabet="01")
