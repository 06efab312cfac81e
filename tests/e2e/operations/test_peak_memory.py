"""The process stays within memory.limit, as the kernel counts it."""

import contextlib
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import tiny_models
from support.command import build_folder
from support.doctor import MIB, doctor

RAW = "/v1/completions"
CHAT = "/v1/chat/completions"
CACHE = 24 * MIB
# 16 KiB a token, for little arithmetic.
WIDE = {"context": 2048, "hidden": 32, "heads": 8, "kv_heads": 8, "head_size": 128}
SHAPES = {
    "llama": WIDE | {"layers": 4},
    "qwen35": WIDE | {"layers": 8, "key_size": 128, "value_size": 128, "value_heads": 4},
}


@pytest.fixture(autouse=True)
def only_where_it_can_be_measured():
    if sys.platform != "linux":
        pytest.skip("VmHWM is Linux's")
    if re.search(r"^REPRISE_SANITIZE:\w+=.", (build_folder() / "CMakeCache.txt").read_text(), re.M):
        pytest.skip("a sanitizer takes memory of its own")


def peak(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) << 10


def lowest_limit(scratch, model, settings):
    """Some parts are a share of the limit, so a lower limit may bring the sum down again."""
    limit = 400 * MIB
    for _ in range(3):
        report = doctor(scratch, model, settings=settings | {"memory.limit": limit})
        limit = report["memory"]["accounts"][0]["total"]
    return limit


@pytest.mark.parametrize("tiers", [["disk"], ["ram", "disk"]], ids="+".join)
@pytest.mark.parametrize("architecture", SHAPES)
def test_ten_times_the_cache_passes_through_under_the_lowest_limit_that_starts(
    start, tmp_path, architecture, tiers
):
    model = tiny_models.write_folder(tmp_path / "model", architecture, **SHAPES[architecture])
    ram = 8 * MIB if "ram" in tiers else 0
    settings = {"model.context": 2048, "memory.live": "32M", "memory.cache": CACHE - ram}
    settings |= {"use.tiers": tiers, "plugin.disk.size": "100M", "plugin.cpu.threads": 1}
    settings |= {"plugin.ram.size": ram} if ram else {}
    limit = lowest_limit(tmp_path, model, settings)
    server = start(settings | {"memory.limit": limit}, model)
    token_bytes = server.health()["memory"]["plan"]["token_bytes"]

    def turn(number, length):
        return server.post(RAW, prompt=[number] * length, max_tokens=1)["reprise"]

    def conversation(number):
        return turn(number, 260)["read"] + turn(number, 270)["read"]

    with ThreadPoolExecutor(4) as clients:
        passed = sum(clients.map(conversation, range(1, 58))) * token_bytes
    assert passed >= 10 * CACHE
    assert 2000 * token_bytes > CACHE and turn(0, 2000)["read"] == 2000
    for number in range(60, 68):
        turn(number, 260)
    oversize = turn(0, 2010)
    assert (oversize["reused"] >= 2000, oversize["source"]) == (True, "disk")

    # Keeping half of what passed would not have fitted.
    assert limit - passed / 2 < peak(server) <= limit
    assert server.health()["memory"]["peak_resident"] == pytest.approx(peak(server), rel=0.05)


def test_a_model_of_35_megabytes_stays_within_200_mebibytes_under_a_flood(start, tmp_path):
    model = tiny_models.write_folder(tmp_path, hidden=512, feed_forward=1344, layers=4)
    assert (model / "model.safetensors").stat().st_size > 35e6
    server = start({"memory.limit": "200M", "model.weights": "as-stored"}, model)

    def announce(length):
        with contextlib.closing(server.begin("POST", RAW, b"", {"Content-Length": length})) as it:
            reply = it.getresponse()
            return reply.status, reply.read().decode()

    status, refusal = announce(str(30 * MIB))
    assert status == 413 and "memory.limit" in refusal
    number, unit = re.search(r"over the ([\d.]+) ([KM])iB", refusal).groups()
    size = int(float(number) * {"K": 1 << 10, "M": MIB}[unit] * 0.9)
    bodies = [
        b'{"prompt": [%b[]]}' % (b"[]," * (size // 3)),
        b'{"prompt": "%b"}' % (b"1" * size),
    ]
    with ThreadPoolExecutor(12) as clients:
        replies = list(clients.map(lambda body: server.request("POST", RAW, body), bodies * 6))
    assert {reply.status for reply in replies} - {429} == {400}
    assert [server.request("POST", RAW, body).status for body in bodies] == [400, 400]
    server.post(RAW, prompt=[7] * 500, max_tokens=1)
    assert peak(server) <= 200 * MIB


def test_many_messages_or_scores_are_refused_when_they_outgrow_their_room(start, tmp_path):
    model = tiny_models.write_folder(tmp_path, context=16384)
    settings = {"model.context": 16384, "memory.live": "4M", "memory.cache": 0}
    limit = lowest_limit(tmp_path, model, settings)
    server = start(settings | {"memory.limit": limit, "plugin.cpu.threads": 1}, model)
    message = {"role": "user", "content": "a"}
    crowd = server.request("POST", CHAT, {"messages": [message] * 6000})
    assert crowd.status == 413 and b"fewer messages" in crowd.body

    chat = {"messages": [message], "logprobs": True, "top_logprobs": 20, "ignore_eos": True}
    echo = {"prompt": [7] * 2000, "echo": True, "logprobs": 20, "max_tokens": 0}
    for path, body in ((CHAT, chat), (RAW, echo)):
        reply = server.request("POST", path, body)
        assert (reply.status, reply.json()["error"]["code"]) == (429, "memory_full")

    def is_all_given_back():
        parts = server.health()["memory"]["accounts"][0]["parts"]
        return not any(part.get("charged") for part in parts)

    server.wait_until(is_all_given_back, seconds=20)
    server.post(CHAT, **chat, max_tokens=300)
    streamed = server.request("POST", CHAT, chat | {"max_tokens": 1500, "stream": True})
    assert streamed.body.endswith(b"data: [DONE]\n\n") and b"memory_full" not in streamed.body
    assert peak(server) <= limit


def test_a_body_of_unknown_length_is_refused_once_it_outgrows_its_room(start):
    server = start({"memory.limit": "100M"})
    with contextlib.closing(server.begin("POST", RAW, b"", {"Transfer-Encoding": "chunked"})) as it:
        for _ in range(32):
            it.send(b"10000\r\n" + b" " * 0x10000 + b"\r\n")
        assert it.getresponse().status == 413
    server.post(RAW, prompt="Hello", max_tokens=1)
