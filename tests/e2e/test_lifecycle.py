"""Loading, queueing, hanging up and stopping."""

import contextlib
import json
import signal
import socket

import pytest

from support import tiny_models

RAW = "/v1/completions"
CONTEXT = 400_000
# Either would take many minutes, even on the tiny model.
LONG_REPLY = {"prompt": "Hello", "max_tokens": CONTEXT - 100, "ignore_eos": True}
LONG_PROMPT = {"prompt": [7] * (CONTEXT - 100)}


@pytest.fixture
def one_slot(start, tmp_path):
    model = tiny_models.write_folder(tmp_path, context=CONTEXT)
    return start({"server.slots": 1, "server.queue": 1, "model.context": CONTEXT}, model)


@contextlib.contextmanager
def open_stream(server, body):
    with contextlib.closing(server.begin("POST", RAW, body | {"stream": True})) as connection:
        response = connection.getresponse()
        assert response.status == 200
        yield response


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_while_the_model_loads_all_is_503_and_a_signal_ends_it(start, how):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}"}
        hub["HF_HUB_OFFLINE"] = "0"
        server = start(model="owner/model", environment=hub, wait_until_ready=False)
        health = server.request("GET", "/health")
        assert (health.status, health.json()) == (503, {"status": "loading"})
        reply = server.request("POST", RAW, {"prompt": "Hello"})
        assert (reply.status, reply.json()["error"]["code"]) == (503, "model_loading")
        assert server.stop(how) == 0


def test_head_and_query_strings(tiny):
    assert tiny.request("GET", "/health?a=1").json()["status"] == "ok"
    head = tiny.request("HEAD", "/v1/models?limit=1000")
    assert int(head.headers["Content-Length"]) == len(tiny.request("GET", "/v1/models").body)


def test_ipv6_loopback(start):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    server = start({"server.host": "::1"})
    assert server.url.startswith("http://[::1]:")
    assert server.client.models.list().data[0].id == "tiny"


def test_a_waiting_stream_has_heartbeats_and_a_full_queue_is_429(one_slot):
    with contextlib.ExitStack() as first:
        first.enter_context(open_stream(one_slot, LONG_REPLY))
        with open_stream(one_slot, {"prompt": "Hello"}) as waiting:
            full = one_slot.request("POST", RAW, {"prompt": "Hello", "stream": True})
            assert (full.status, full.headers["Retry-After"]) == (429, "1")
            assert one_slot.request("GET", "/health").status == 200
            assert waiting.readline().startswith(b":")
            first.close()
            assert waiting.read().endswith(b"data: [DONE]\n\n")


def test_a_hang_up_during_a_silent_read_cancels_it_and_keeps_the_work(one_slot):
    with contextlib.closing(one_slot.begin("POST", RAW, LONG_PROMPT)):
        one_slot.wait_for_log("request 1: reading")
    read = int(one_slot.wait_for_log(r"request 1: prompt.*, read (\d+).*\(cancelled\)")[1])
    assert 0 < read < len(LONG_PROMPT["prompt"])
    assert one_slot.post(RAW, prompt=[7] * (read + 1), max_tokens=1)["reprise"]["read"] == 1


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_requests_and_tells_their_clients(one_slot, how):
    with (
        contextlib.closing(one_slot.begin("POST", RAW, LONG_REPLY)) as whole,
        open_stream(one_slot, LONG_PROMPT) as stream,
    ):
        assert one_slot.stop(how) == 0
        response = whole.getresponse()
        assert (response.status, json.load(response)["error"]["code"]) == (503, "shutting_down")
        assert json.loads(stream.read().split(b"data: ")[-1])["error"]["code"] == "shutting_down"
