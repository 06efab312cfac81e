"""Every test here runs on a dense and on a hybrid model, and one marked `every_kind` on more."""

import contextlib
import functools

import pytest
from tokenizers import Tokenizer

from support import tiny_models
from support.model_kinds import HYBRIDS, USUAL
from support.server import Server
from support.talk import Talk

# A second thread only slows a model this small.
SETTINGS = {"plugin.cpu.threads": 1}


@pytest.fixture(scope="session", params=USUAL.values(), ids=USUAL)
def architecture(request):
    return request.param


@pytest.fixture(scope="session")
def is_hybrid(architecture):
    return architecture in HYBRIDS


@pytest.fixture(scope="session")
def write_model(architecture):
    """Its heads hold a whole block of the KV quantizers."""
    return functools.partial(
        tiny_models.write_folder, architecture=architecture, context=16384, head_size=32
    )


@pytest.fixture(scope="session")
def model(write_model, tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def cold(model, tmp_path_factory):
    """For requests with "cache": false alone, so it reads every prompt whole."""
    with Server(model, tmp_path_factory.mktemp("cold"), SETTINGS | {"use.tiers": []}) as server:
        yield server


@pytest.fixture
def pages(tmp_path):
    """The disk tier's default folder, for all the servers of a test."""
    return tmp_path / "cache/reprise/pages"


@pytest.fixture
def serve(model, tmp_path, tmp_path_factory):
    with contextlib.ExitStack() as servers:

        def serve(settings=None, model=model, **options):
            scratch = tmp_path_factory.mktemp("server")
            home = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
            server = Server(model, scratch, SETTINGS | (settings or {}), home, **options)
            return servers.enter_context(server)

        yield serve


@pytest.fixture
def new_talk(model):
    return functools.partial(Talk, Tokenizer.from_file(str(model / "tokenizer.json")).compile())


@pytest.fixture
def talk(new_talk):
    return new_talk()
