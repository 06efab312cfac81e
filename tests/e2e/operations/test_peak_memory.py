"""The process stays within memory.limit, as the kernel counts it."""

import base64
import contextlib
import http.client
import io
import json
import random
import re
import string
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import tiny_models
from support.doctor import MIB, doctor
from support.scripted import Script

RAW = "/v1/completions"
CHAT = "/v1/chat/completions"
RESPONSES = "/v1/responses"
HELLO = [{"role": "user", "content": "Hello"}]
CACHE = 24 * MIB
# 16 KiB a token, for little arithmetic.
WIDE = {"context": 2048, "hidden": 32, "heads": 8, "kv_heads": 8, "head_size": 128}
SHAPES = {
    "llama": WIDE | {"layers": 4},
    "qwen35": WIDE | {"layers": 8, "key_size": 128, "value_size": 128, "value_heads": 4},
}


@pytest.fixture(autouse=True)
def only_where_it_can_be_measured(measures_memory):
    if not measures_memory:
        pytest.skip("it takes Linux, and a build without sanitizers")


def peak(server, field="VmHWM"):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(field + r":\s+(\d+) kB", status)[1]) << 10


def parts(server):
    return {part["name"]: part for part in server.health()["memory"]["accounts"][0]["parts"]}


def charged(server):
    return parts(server)["requests in flight"]["charged"]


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
    # The last check needs the latest conversations kept, whatever waits the crowd has taught.
    settings |= {"use.policy": "lru"}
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
    # That is for pictures, which take a twelfth of what these do.
    size = int(float(number) * {"K": 1 << 10, "M": MIB}[unit] * 0.9 / 12)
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

    server.wait_until(lambda: not charged(server), seconds=20)
    server.post(CHAT, **chat, max_tokens=300)
    streamed = server.request("POST", CHAT, chat | {"max_tokens": 1500, "stream": True})
    assert streamed.body.endswith(b"data: [DONE]\n\n") and b"memory_full" not in streamed.body
    assert peak(server) <= limit


def test_a_body_of_unknown_length_is_refused_once_it_outgrows_its_room(start):
    server = start({"memory.limit": "100M"})
    with contextlib.closing(server.begin("POST", RAW, b"", {"Transfer-Encoding": "chunked"})) as it:
        for _ in range(128):
            it.send(b"10000\r\n" + b" " * 0x10000 + b"\r\n")
        assert it.getresponse().status == 413
    server.post(RAW, prompt="Hello", max_tokens=1)


def word(length, seed=0):
    return "".join(random.Random(seed).choices(string.ascii_lowercase, k=length))


def answer_in(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


def multiplied(properties):
    """4 KiB of text, and 900 shapes for each property."""
    both = [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/b"}]
    branches = {
        name: {"anyOf": [{"type": "object", "properties": {f"{name}{i}": {}}} for i in range(30)]}
        for name in "ab"
    }
    members = {f"k{i}": {"allOf": both, "minItems": i} for i in range(properties)}
    return {"type": "object", "properties": members, "$defs": branches}


def tool(name, parameters):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


PATTERNS = {f"k{i}": {"type": "string", "pattern": f"a[ab]{{10}}{i}$"} for i in range(20)}
SWELLING = {
    "alternatives": answer_in(multiplied(14)),
    "patterns": answer_in({"type": "object", "properties": PATTERNS}),
    "constants": answer_in({"enum": list(range(20000))}),
    "names": {"tool_choice": "required", "tools": [tool(word(200, i), {}) for i in range(40)]},
    "parsed tools": {
        "tools": [tool("f", {"default": [[]] * 3000})],
        "stop": "x",
        "parallel_tool_calls": False,
    },
    "stops": {"stop": [word(1000, i) for i in range(64)]},
    "biases": {"logit_bias": [[word(120000), 1]]},
    "messages": {"messages": [*HELLO, {"role": "assistant", "content": "a"}] * 500 + HELLO},
}


def flood(server, script, path, body):
    """Sixty requests that wait together: their replies, and the charge and the growth then."""
    before = peak(server, "VmRSS")
    with ThreadPoolExecutor(60) as clients:
        with script.stalled():
            first = clients.submit(server.request, "POST", path, body)
            server.wait_until(script.is_stalled)
            # One at a time, so that each is measured as it waits and not as it is prepared.
            waiting, refused = [], []
            for _ in range(59):
                connection = server.begin("POST", path, body | {"stream": True})
                reply = connection.getresponse()
                (waiting if reply.status == 200 else refused).append((connection, reply))
            held, growth = charged(server), peak(server, "VmRSS") - before
        assert first.result().status == 200
    for connection, reply in waiting + refused:
        text = reply.read()
        assert (b"memory_full" in text) == (reply.status == 429), text
        assert reply.status in (200, 429) and b"server_error" not in text, text
        connection.close()
    server.wait_until(lambda: not charged(server))
    return len(waiting), held, growth


@pytest.mark.parametrize("kind", SWELLING)
def test_waiting_requests_are_charged_for_all_that_they_swell_to(start, tmp_path, kind):
    script = Script(tmp_path)
    server = start(script.settings | {"memory.limit": "200M"}, script.write_model())
    body = {"messages": HELLO, "max_tokens": 1} | SWELLING[kind]
    server.post(CHAT, **body)
    waiting, held, growth = flood(server, script, CHAT, body)
    assert waiting >= 5
    # The heap may keep as much of what was freed.
    assert growth <= held + 16 * MIB
    assert peak(server) <= 200 * MIB


def test_waiting_requests_are_charged_for_the_history_that_they_refer_to(start, tmp_path):
    script = Script(tmp_path)
    model = script.write_model(context=1 << 18)
    settings = {"memory.limit": "300M", "memory.cache": 0, "server.slots": 1}
    server = start(script.settings | settings, model)
    first = server.post(RESPONSES, input=word(200000), max_output_tokens=1)
    body = {"input": "More", "previous_response_id": first["id"], "max_output_tokens": 1}
    waiting, held, growth = flood(server, script, RESPONSES, body)
    assert 5 <= waiting < 59
    assert growth <= held + 16 * MIB
    assert peak(server) <= 300 * MIB


def test_a_request_that_could_never_be_compiled_or_shown_is_told_the_way_out(start, tmp_path):
    script = Script(tmp_path)
    model = script.write_model()
    limit = lowest_limit(tmp_path, model, script.settings)
    server = start(script.settings | {"memory.limit": limit}, model)
    for path, body, remedy in (
        (CHAT, answer_in(multiplied(40)), "simplify its schemas"),
        (CHAT, {"tools": [tool("f", multiplied(40))], "tool_choice": "required"}, "its schemas"),
        ("/tokenize", {"content": "1" * 100000, "with_pieces": True}, "send less text"),
    ):
        reply = server.request("POST", path, body | ({"messages": HELLO} if path == CHAT else {}))
        assert reply.status == 413 and remedy in reply.json()["error"]["message"], reply.body
    server.post(CHAT, messages=HELLO, max_tokens=1, **answer_in(multiplied(1)))
    assert peak(server) <= limit


def test_a_stream_that_nobody_reads_is_dropped_once_it_outgrows_its_room(start, tmp_path):
    model = tiny_models.write_folder(tmp_path, context=16384)
    settings = {"model.context": 16384, "memory.live": "4M", "memory.cache": 0}
    limit = lowest_limit(tmp_path, model, settings)
    server = start(settings | {"memory.limit": limit, "plugin.cpu.threads": 1}, model)
    body = {"messages": HELLO, "logprobs": True, "top_logprobs": 20, "ignore_eos": True}
    with contextlib.closing(server.begin("POST", CHAT, body | {"stream": True})):
        server.wait_until(lambda: server.health()["requests"]["cancelled"] == 1)
    server.wait_until(lambda: not charged(server))
    assert peak(server) <= limit


def screenshot(seed):
    """1920 x 1080 pixels, in a file of 0.7 MiB."""
    pixels = np.zeros((1080, 1920, 3), np.uint8)
    pixels[:130] = np.random.default_rng(seed).integers(0, 256, (130, 1920, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}


def test_two_dozen_screenshots_borrow_from_a_pool_of_one_context(start, tmp_path):
    shape = WIDE | {"context": 1 << 18, "layers": 8}
    model = tiny_models.write_folder(tmp_path, "qwen35", vision=True, **shape)
    server = start({"memory.limit": "2G", "model.picture_tokens": 16}, model)
    plan = parts(server)
    assert server.health()["memory"]["plan"]["full_conversations"] == 1
    assert server.health()["memory"]["accounts"][0]["total"] > 2040 * MIB
    messages, reads = [], []
    for turn in range(8):
        messages += [screenshot(3 * turn + number) for number in range(3)]
        reply = server.post(CHAT, messages=messages, max_tokens=1, temperature=0)
        messages.append(reply["choices"][0]["message"])
        reads.append(reply["reprise"]["read"])
    assert max(reads) == reads[1] < 2 * reads[0]
    assert server.health()["cache"]["evictions"] == 0
    server.wait_until(lambda: parts(server) == plan)


def test_a_loan_from_a_pool_that_is_full_evicts_some_and_keeps_the_ceiling(start, tmp_path):
    # 256 KiB a token, so that the pool is most of the limit and quick to fill.
    model = tiny_models.write_folder(tmp_path, **WIDE | {"context": 512, "layers": 64})
    server = start({"memory.limit": "800M", "use.tiers": []}, model)
    pool = server.health()["memory"]["plan"]
    conversations = (pool["live_tokens"] + pool["cache_tokens"]) // 64

    def turn(number):
        reply = server.post(RAW, prompt=[number] * 60, max_tokens=2, temperature=0)
        return reply["reprise"]["reused"], reply["choices"][0]["text"]

    def count(megabytes):
        body = {"messages": [{"role": "user", "content": "1" * int(megabytes * MIB)}]}
        server.post("/v1/messages/count_tokens", **body)
        return server.health()["cache"]

    texts = [turn(number)[1] for number in range(conversations)]
    assert count(0.2)["evictions"] == 0
    assert peak(server) + 250 * MIB > 800 * MIB
    server.wait_until(lambda: count(6)["evictions"])
    cache = server.health()["cache"]
    assert cache["evictions"] <= 300 * MIB // (64 * pool["token_bytes"])
    assert "borrowed" in cache["recent_evictions"][0]["cause"]
    again = [turn(number) for number in reversed(range(conversations))]
    assert again[0][0] == 59 and [text for _, text in reversed(again)] == texts
    assert peak(server) <= 800 * MIB


@pytest.mark.parametrize("chunked", [False, True])
def test_conversations_make_way_for_a_body_that_is_over_the_requests_share(
    start, tmp_path, chunked
):
    model = tiny_models.write_folder(tmp_path, **WIDE | {"context": 512, "layers": 64})
    server = start({"memory.limit": "600M", "use.tiers": []}, model)
    pool = server.health()["memory"]["plan"]
    for number in range((pool["live_tokens"] + pool["cache_tokens"]) // 64 + 2):
        server.post(RAW, prompt=[number] * 60, max_tokens=1)
    body = json.dumps({"prompt": [1], "max_tokens": 1, "user": {"data": "iVBOR" + "A" * 29 * MIB}})
    assert len(body) > parts(server)["requests in flight"]["bytes"]
    with contextlib.closing(http.client.HTTPConnection(server.address, timeout=60)) as connection:
        connection.request("POST", RAW, iter([body.encode()]) if chunked else body)
        assert connection.getresponse().status == 200
    assert peak(server) <= 600 * MIB


def test_choices_that_outgrow_the_limit_are_refused_whole_and_served_as_a_stream(start, tmp_path):
    script = Script(tmp_path / "script")
    model = script.write_model(context=2048)
    limit = lowest_limit(tmp_path, model, script.settings)
    server = start(script.settings | {"memory.limit": limit}, model)
    body = {"prompt": ["1" * 2000] * 4, "n": 128, "echo": True, "max_tokens": 0}
    refusal = server.request("POST", RAW, body)
    assert (refusal.status, refusal.json()["error"]["code"]) == (429, "memory_full")
    server.wait_until(lambda: not charged(server))
    events = server.request("POST", RAW, body | {"stream": True}).body
    assert events.count(b'"finish_reason":"length"') == 512
    server.wait_until(lambda: not charged(server))
    assert peak(server) <= limit
