import contextlib
import functools

import pytest

from support import tiny_models
from support.pasted_code import CONTEXT
from support.server import Server

SETTINGS = {"plugin.cpu.threads": 1, "model.context": CONTEXT}


@pytest.fixture(scope="session")
def model_of(tmp_path_factory):
    @functools.cache
    def model_of(architecture):
        folder = tmp_path_factory.mktemp("models") / "tiny"
        return tiny_models.write_folder(folder, architecture, context=16384)

    return model_of


@pytest.fixture
def serve(model_of, tmp_path, tmp_path_factory):
    """Servers with the shipped profile and one disk tier. Keywords are options of flowkv."""
    with contextlib.ExitStack() as servers:

        def serve(settings=None, architecture="llama", profile="flowkv", **options):
            own = {f"plugin.flowkv.{name}": value for name, value in options.items()}
            server = Server(
                model_of(architecture),
                tmp_path_factory.mktemp("server"),
                SETTINGS | own | (settings or {}),
                {"XDG_CACHE_HOME": str(tmp_path / "cache"), "REPRISE_PROFILE": profile},
            )
            return servers.enter_context(server)

        yield serve
