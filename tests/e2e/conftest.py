import contextlib
import sys

import huggingface_hub
import pytest

from support import tiny_models
from support.command import build_folder
from support.server import Server


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return tiny_models.write_folder(tmp_path_factory.mktemp("models") / "tiny", context=512)


@pytest.fixture(scope="session")
def real_model():
    return huggingface_hub.snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )


@pytest.fixture(scope="session")
def measures_memory():
    """VmHWM is Linux's, and a sanitizer takes memory of its own. More than one option asks for
    that, so the compiler's flags tell."""
    commands = (build_folder() / "compile_commands.json").read_text()
    return sys.platform == "linux" and "-fsanitize=" not in commands


@pytest.fixture(scope="session")
def tiny(tiny_model, tmp_path_factory):
    """A server that tests share, so its cache may hold anything."""
    with Server(tiny_model, tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def start(tiny_model, tmp_path_factory):
    """Starts a server of the test's own, and stops it after the test."""
    with contextlib.ExitStack() as servers:

        def start(settings=None, model=tiny_model, **options):
            scratch = tmp_path_factory.mktemp("server")
            return servers.enter_context(Server(model, scratch, settings, **options))

        yield start
