import contextlib
import functools

import pytest

from support.clients import CLIENTS
from support.scripted import Script
from support.server import Server


@pytest.fixture(scope="session")
def shared_servers(tmp_path_factory):
    with contextlib.ExitStack() as servers:

        @functools.cache
        def get(form, architecture):
            scratch = tmp_path_factory.mktemp("scripted")
            script = Script(scratch / "script")
            model = script.write_model(architecture, form)
            return servers.enter_context(Server(model, scratch, script.settings)), script

        yield get


@pytest.fixture
def form():
    """That of tool calls. A test may take this and `architecture` as parameters."""
    return "hermes"


@pytest.fixture
def architecture():
    return "llama"


@pytest.fixture
def server(shared_servers, form, architecture):
    """Tests share it, so its cache may hold anything."""
    server, script = shared_servers(form, architecture)
    script.reset()
    return server


@pytest.fixture
def script(shared_servers, server, form, architecture):
    return shared_servers(form, architecture)[1]


@pytest.fixture
def start_scripted(start, tmp_path):
    """Starts a server of the test's own, and returns it with its script."""

    def start_scripted(settings=None, **model):
        script = Script(tmp_path / "script")
        return start(script.settings | (settings or {}), script.write_model(**model)), script

    return start_scripted


@pytest.fixture(params=CLIENTS)
def protocol(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
