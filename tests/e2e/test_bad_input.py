"""Each fault gets one line that names it and the way out."""

import itertools
import json
import socket

import openai
import pytest

from support import tiny_models
from support.server import run

CHAT, RAW = "/v1/chat/completions", "/v1/completions"
HELLO = [{"role": "user", "content": "Hello"}]
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png,AAAA"}}


def refusal(reply, status=400):
    assert reply.status == status, reply.body
    error = reply.json()["error"]
    assert list(error) == ["message", "type", "param", "code"]
    assert error["message"].isprintable()
    return error


def start_failure(scratch, *arguments):
    result = run(scratch, "serve", *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    [line] = [line for line in result.stderr.splitlines() if " info " not in line]
    assert line.startswith("reprise: ") and "; " in line, line
    return line


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        (CHAT, {"messages": None}, "messages"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": ["Hello"]}, "messages[0]"),
        (CHAT, {"messages": [*HELLO, {"role": "robot\n"}]}, "messages[1].role"),
        (CHAT, {"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
        (
            CHAT,
            {"messages": [{"role": "user", "content": [PICTURE]}]},
            "messages[0].content[0].image_url.url",
        ),
        (
            CHAT,
            {"messages": [{"role": "assistant", "tool_calls": [{}]}]},
            "messages[0].tool_calls[0].function.name",
        ),
        (CHAT, {"tools": [{"type": "function"}]}, "tools[0].function.name"),
        (CHAT, {"chat_template_kwargs": []}, "chat_template_kwargs"),
        (CHAT, {"n": 0}, "n"),
        (CHAT, {"n": 129}, "n"),
        (CHAT, {"temperature": "0.5"}, "temperature"),
        (CHAT, {"temperature": -1}, "temperature"),
        (CHAT, {"top_p": 1.5}, "top_p"),
        (CHAT, {"top_k": 1.5}, "top_k"),
        (CHAT, {"repetition_penalty": 0}, "repetition_penalty"),
        (CHAT, {"max_tokens": 0}, "max_tokens"),
        (CHAT, {"max_completion_tokens": 1e30}, "max_completion_tokens"),
        (CHAT, {"seed": True}, "seed"),
        (CHAT, {"stream": "yes"}, "stream"),
        (CHAT, {"stop": ["a", 1]}, "stop[1]"),
        (CHAT, {"stop": ["a"] * 65}, "stop"),
        (CHAT, {"stop": "a" * 1025}, "stop"),
        (CHAT, {"logit_bias": [[1]]}, "logit_bias[0]"),
        (CHAT, {"logit_bias": {len(tiny_models.TOKENS): 1}}, "logit_bias"),
        (CHAT, {"logit_bias": {"1": 101}}, "logit_bias.1"),
        (CHAT, {"top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
        (RAW, {"prompt": ""}, "prompt"),
        (RAW, {"prompt": ["a", ""]}, "prompt[1]"),
        (RAW, {"prompt": [[1], [2], []]}, "prompt[2]"),
        (RAW, {"prompt": [[1], [2, -1]]}, "prompt[1][1]"),
        (RAW, {"prompt": ["a", 1], "stream": True}, "prompt[1]"),
        (RAW, {"prompt": ["a"] * 2049}, "prompt"),
        (RAW, {"prompt": ["a"] * 17, "n": 128}, "prompt"),
        (RAW, {"prompt": [1, -1]}, "prompt[1]"),
        (RAW, {"prompt": [len(tiny_models.TOKENS)]}, "prompt[0]"),
        (RAW, {"suffix": "end"}, "suffix"),
        (RAW, {"best_of": 2}, "best_of"),
        ("/tokenize", {"prompt": None}, "content"),
        ("/detokenize", {}, "tokens"),
        ("/detokenize", {"tokens": [1, len(tiny_models.TOKENS)]}, "tokens[1]"),
    ],
)
def test_a_bad_field_is_named(tiny, path, fields, param):
    usual = {"messages": HELLO} if path == CHAT else {"prompt": "Hello"}
    error = refusal(tiny.request("POST", path, usual | fields))
    assert (error["type"], error["param"]) == ("invalid_request_error", param)
    assert error["message"].startswith(param)


def variations(value):
    """`value` with one part at a time replaced by each kind of JSON value."""
    yield from (None, True, -1, 0.5, 1e300, "", "x", [], [None], {})
    if isinstance(value, dict):
        yield from (value | {key: other} for key in value for other in variations(value[key]))
    if isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], other, *value[at + 1 :]] for other in variations(item))


def test_no_value_in_any_place_is_a_server_error(start):
    server = start({"model.context": 64})
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    messages = [
        {"role": "user", "name": "a", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "assistant", "reasoning_content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "x"},
    ]
    common = {"model": "m", "n": 1, "seed": 1, "top_k": 1, "stop": ["x"], "logit_bias": {"1": 1}}
    common |= {"max_tokens": 1, "stream_options": {"include_usage": True}}
    chat = {"messages": messages, "tools": [{"type": "function", "function": {"name": "f"}}]}
    chat |= {"tool_choice": "auto", "chat_template_kwargs": {"a": 1}, "logprobs": True}
    raw = {"prompt": [[1, 2]], "echo": True, "logprobs": 1, "stream": False}
    for path, request in (("/apply-template", common | chat), (RAW, common | raw)):
        bodies = (json.dumps(body).encode() for body in variations(request))
        assert {server.request("POST", path, body).status for body in bodies} == {200, 400}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not valid JSON"),
        (b'{"messages": [', "not valid JSON"),
        (b'{"messages": "\xff"}', "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b"[" * 1000, "nested"),
    ],
)
def test_malformed_json(tiny, body, words):
    assert words in refusal(tiny.request("POST", CHAT, body))["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_one_token_too_long_is_refused_and_never_trimmed(tiny, stream):
    assert tiny.post(RAW, prompt=[1] * 512)["usage"]["prompt_tokens"] == 512
    with pytest.raises(openai.BadRequestError, match="too long: 513 tokens > 512 maximum") as raw:
        tiny.client.completions.create(model="tiny", prompt=[1] * 513, stream=stream)
    with pytest.raises(openai.BadRequestError, match="prompt is too long") as chat:
        tiny.client.chat.completions.create(model="tiny", messages=HELLO * 100, stream=stream)
    assert raw.value.code == chat.value.code == "context_length_exceeded"


def test_a_wrong_path_method_encoding_or_size(tiny):
    assert CHAT in refusal(tiny.request("POST", "/chat/completions", {}), 404)["message"]
    assert "POST" in refusal(tiny.request("GET", CHAT), 405)["message"]
    refusal(tiny.request("POST", CHAT, b"x", {"Content-Encoding": "gzip"}), 415)
    assert "32.0 MiB" in refusal(tiny.request("POST", CHAT, b" " * (33 << 20)), 413)["message"]


@pytest.mark.parametrize(
    ("template", "words"),
    [(None, "model.template"), ("{{ raise_exception('users only') }}", "users only")],
)
def test_a_missing_or_refusing_template_leaves_raw_completions(start, tmp_path, template, words):
    server = start(model=tiny_models.write_folder(tmp_path, chat_template=template))
    assert words in refusal(server.request("POST", CHAT, {"messages": HELLO}))["message"]
    assert server.post(RAW, prompt="Hello")["usage"]["completion_tokens"] > 0


def test_a_truncated_model(tmp_path):
    folder = tiny_models.write_folder(tmp_path / "folder")
    gguf = tiny_models.write_gguf(tmp_path / "tiny.gguf")
    for model, file in ((gguf, gguf), (folder, folder / "model.safetensors")):
        file.write_bytes(file.read_bytes()[:-1000])
        assert file.name in start_failure(tmp_path, model, "--port", 0)


def test_an_unknown_architecture(tmp_path):
    config = tiny_models.write_folder(tmp_path / "model") / "config.json"
    config.write_text(config.read_text().replace("llama", "okapi").replace("Llama", "Okapi"))
    assert "okapi" in start_failure(tmp_path, config.parent, "--port", 0).lower()


def test_an_unsupported_template(tmp_path):
    model = tiny_models.write_folder(tmp_path / "model", chat_template="\n{% include 'other' %}")
    line = start_failure(tmp_path, model, "--port", 0)
    assert "include" in line and "line 2" in line


def test_a_taken_port_is_told_before_the_model_is_looked_at(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = start_failure(tmp_path, tmp_path / "absent.gguf", "--port", port)
    assert f"{port} is already in use" in line and "--port" in line


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_listening_beyond_loopback_needs_a_key_or_consent(tmp_path, host):
    line = start_failure(tmp_path, tmp_path / "absent.gguf", "--host", host, "--port", 0)
    assert "server.api_key" in line and "server.allow_unauthenticated" in line


def test_half_a_surrogate_pair_becomes_a_replacement_character(tiny):
    """JavaScript clients send one whenever they cut a tool's output in the middle of an emoji."""
    for pieces in itertools.product(["\ud83d", "\ude00", "\\", "ud83d", "é"], repeat=3):
        sent = "".join(pieces)
        meant = sent.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        assert tiny.post("/tokenize", content=sent) == tiny.post("/tokenize", content=meant)
