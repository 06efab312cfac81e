"""Pictures in each protocol, on a tiny model whose tokens are 8 x 8 pixels."""

import base64
import io
import json

import pytest
from PIL import Image

from support import tiny_models
from support.clients import Chat, Messages, Responses
from support.server import Server

PICTURE_TOKENS = 11 * 9 + 2  # With the marks around it.
PAD = "<|image_pad|>"


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("seeing")
    model = tiny_models.write_folder(scratch / "tiny", "qwen35", vision=True, context=2048)
    with Server(model, scratch) as server:
        yield server


def picture(protocol, colour="red", url=None):
    Image.new("RGB", (88, 72), colour).save(file := io.BytesIO(), "PNG")
    data = base64.b64encode(file.getvalue()).decode()
    if protocol is Messages:
        source = {"type": "url", "url": url} if url else {"type": "base64", "data": data}
        return {"type": "image", "source": source}
    url = url or f"data:image/png;base64,{data}"
    if protocol is Chat:
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "input_image", "image_url": url}


def tool_round(protocol, parts):
    if protocol is Messages:
        call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "a", "content": parts}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    call = {"name": "f", "arguments": "{}"}
    if protocol is Responses:
        result = {"type": "function_call_output", "call_id": "a", "output": parts}
        return [{"type": "function_call", "call_id": "a", **call}, result]
    return [
        {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": call}]},
        {"role": "tool", "tool_call_id": "a", "content": parts},
    ]


def test_pictures_from_the_user_and_from_a_tool_are_read_once(seeing, protocol):
    client = protocol(seeing)
    client.add("user", [picture(protocol)])
    first = client.ask(max_tokens=4)
    client.add("user", "And this?")
    client.history += tool_round(protocol, [picture(protocol, "blue")])
    second = client.ask(max_tokens=4)
    assert second.cached_tokens >= first.prompt_tokens > PICTURE_TOKENS
    assert second.prompt_tokens - first.prompt_tokens > PICTURE_TOKENS


def test_a_picture_counts_alike_on_every_route(seeing):
    body = {"messages": [{"role": "user", "content": [picture(Chat)]}]}
    assert seeing.post("/apply-template", **body)["prompt"].count(PAD) == 1
    tokens = seeing.post("/tokenize", **body)["tokens"]
    assert tokens.count(tiny_models.PICTURE_IDS[PAD]) == 11 * 9
    messages = [{"role": "user", "content": [picture(Messages)]}]
    count = seeing.post("/v1/messages/count_tokens", messages=messages)
    assert count["input_tokens"] == len(tokens)
    messages[0]["content"] *= 21
    refusal = seeing.request("POST", "/v1/messages", {"messages": messages, "max_tokens": 1})
    assert "prompt is too long" in json.dumps(refusal.json())


def test_a_remote_picture_is_refused(seeing, protocol):
    client = protocol(seeing)
    client.add("user", [picture(protocol, url=f"{seeing.url}/health")])
    with pytest.raises(protocol.error, match=r"content\[0\].* fetches nothing"):
        client.ask()
