"""Several choices and several prompts in one request, through the official client."""

import json

import openai
import pytest
from jsonschema import Draft202012Validator as Validator
from openai.lib.streaming.chat import ChatCompletionStreamState

from support import tiny_models, tool_templates
from support.scripted import Script
from support.server import Server

RAW = "/v1/completions"
HELLO = [{"role": "user", "content": "Hello"}]
PROMPTS = ["What is the weather", "é", "1234567890" * 5, "What is the weather"]
LETTERS = {ord(letter): 100 for letter in "ABC"}
WORD = {
    "type": "object",
    "properties": {"word": {"type": "string", "minLength": 4, "maxLength": 12}},
    "required": ["word"],
    "additionalProperties": False,
}
KINDS = {
    "logprobs": {"logprobs": True, "top_logprobs": 2, "max_tokens": 10},
    "stop": {"stop": "AB", "logit_bias": LETTERS},
    "schema": {
        "response_format": {"type": "json_schema", "json_schema": {"name": "w", "schema": WORD}}
    },
    "tools": {
        "tools": [{"type": "function", "function": {"name": "say", "parameters": WORD}}],
        "tool_choice": {"type": "function", "function": {"name": "say"}},
    },
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The tests ask for more choices than its slots and its queue have places."""
    scratch = tmp_path_factory.mktemp("choices")
    template = tool_templates.template("hermes")
    model = tiny_models.write_folder(scratch / "tiny", context=1024, chat_template=template)
    settings = {"server.slots": 3, "server.queue": 1, "plugin.cpu.threads": 1}
    with Server(model, scratch, settings) as server:
        yield server


def chat(server, **fields):
    usual = {"messages": HELLO, "seed": 1, "max_tokens": 200, "reasoning_effort": "none"}
    return server.client.chat.completions.create(model="tiny", **usual | fields)


def complete(server, **fields):
    return server.client.completions.create(model="tiny", **{"seed": 1, "max_tokens": 6} | fields)


def ended(server):
    """How many choices have left the engine."""
    return server.log().count(", reused ")


def said(choice):
    """All of a chat's choice, but for its index and the random ids of its calls."""
    calls = [(it.function.name, it.function.arguments) for it in choice.message.tool_calls or []]
    scores = choice.logprobs and choice.logprobs.model_dump()["content"]
    return choice.message.content or "", calls, choice.finish_reason, scores


@pytest.mark.parametrize("kind", KINDS)
def test_choices_differ_and_repeat_and_are_streamed_as_they_are_sent_whole(server, kind):
    whole = chat(server, n=6, **KINDS[kind])
    choices = list(map(said, whole.choices))
    assert choices[0] == said(chat(server, **KINDS[kind]).choices[0])
    assert len(set(map(repr, choices))) >= 4
    for content, calls, finish, _ in choices:
        if kind == "stop":
            assert finish == "stop" and "AB" not in content
        elif kind != "logprobs":
            Validator(WORD).validate(json.loads(calls[0][1] if kind == "tools" else content))

    options = {"stream": True, "stream_options": {"include_usage": True}}
    chunks = list(chat(server, n=6, **options, **KINDS[kind]))
    state = ChatCompletionStreamState()
    for chunk in chunks:
        state.handle_chunk(chunk)
    assert list(map(said, state.current_completion_snapshot.choices)) == choices
    finished = [it.index for chunk in chunks for it in chunk.choices if it.finish_reason]
    assert sorted(finished) == list(range(6))
    [usage] = [chunk.usage for chunk in chunks if chunk.usage]
    assert usage.prompt_tokens == whole.usage.prompt_tokens
    assert usage.completion_tokens == whole.usage.completion_tokens


def test_nearby_seeds_share_no_choice_and_equal_prompts_differ_without_one(server):
    fields = {"max_tokens": 40, "temperature": 2, "extra_body": {"ignore_eos": True}}
    replies = [complete(server, prompt="A", n=4, seed=seed, **fields) for seed in range(3)]
    replies.append(complete(server, prompt=["A"] * 2, n=2, seed=None, **fields))
    assert len({choice.text for reply in replies for choice in reply.choices}) == 16


@pytest.mark.parametrize("n", [1, 3])
@pytest.mark.parametrize(
    "fields",
    [{}, {"echo": True, "logprobs": 2}, {"extra_body": {"guided_regex": "[a-z]{3}!"}}],
    ids=["plain", "scored", "constrained"],
)
def test_each_prompt_of_a_list_gets_what_it_gets_alone(server, n, fields):
    alone = [complete(server, prompt=prompt, n=n, **fields) for prompt in PROMPTS]
    choices = [choice for reply in alone for choice in reply.choices]
    expected = [it.model_copy(update={"index": index}) for index, it in enumerate(choices)]
    ids = [server.post("/tokenize", content=prompt)["tokens"] for prompt in PROMPTS]
    for prompts in (PROMPTS, ids):
        together = complete(server, prompt=prompts, n=n, **fields)
        assert together.choices == expected
        assert together.usage.prompt_tokens == sum(map(len, ids))
        assert together.usage.total_tokens == sum(reply.usage.total_tokens for reply in alone)

    chunks = list(complete(server, prompt=PROMPTS, n=n, stream=True, **fields))
    assert [chunk for chunk in chunks if chunk.usage] == chunks[-1:]
    for whole in expected:
        parts = [it for chunk in chunks for it in chunk.choices if it.index == whole.index]
        assert "".join(part.text for part in parts) == whole.text
        assert [part.finish_reason for part in parts if part.finish_reason] == [whole.finish_reason]
        for column, values in whole.logprobs or []:
            assert [value for part in parts for value in getattr(part.logprobs, column)] == values


def test_every_choice_echoes_its_prompts_scores(server):
    reply = complete(server, prompt=PROMPTS[:3], n=3, echo=True, logprobs=1, max_tokens=0)
    for choice in reply.choices:
        fields = {"echo": True, "logprobs": 1, "max_tokens": 0}
        [alone] = complete(server, prompt=PROMPTS[choice.index // 3], **fields).choices
        assert (choice.text, choice.logprobs) == (alone.text, alone.logprobs)


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_that_is_too_long_is_named_before_any_is_read(server, stream):
    before = ended(server)
    with pytest.raises(openai.BadRequestError, match="prompt is too long: 1025 tokens") as refusal:
        complete(server, prompt=[[1], [2], [3] * 1025], stream=stream)
    assert (refusal.value.param, refusal.value.code) == ("prompt[2]", "context_length_exceeded")
    assert ended(server) == before


def test_a_chat_that_is_too_long_is_refused_in_the_usual_words(server):
    with pytest.raises(openai.BadRequestError) as refusal:
        chat(server, messages=[{"role": "user", "content": "1" * 1100}], n=2)
    assert refusal.value.code == "context_length_exceeded"


@pytest.fixture
def scripted(start, tmp_path):
    script = Script(tmp_path / "script")
    settings = script.settings | {"server.slots": 2, "server.queue": 1}
    return start(settings, script.write_model()), script


def load(server):
    requests = server.health()["requests"]
    return requests["running"], requests["waiting"]


def test_a_large_batch_lets_others_in_and_ends_with_a_hang_up(scripted):
    server, script = scripted
    script.pace(2)
    batch = {"prompt": ["a"] * 1000, "n": 2, "max_tokens": 20, "ignore_eos": True}
    connection = server.begin("POST", RAW, batch)
    server.wait_until(lambda: load(server) == (2, 0))
    for _ in range(3):
        assert chat(server).choices[0].message.content == "OK"
    connection.close()
    server.wait_for_log(r"\(cancelled\)")
    server.wait_until(lambda: load(server) == (0, 0))
    chat(server)
    begun = ended(server)
    chat(server)
    assert ended(server) == begun + 1 < 2000
    assert load(server) == (0, 0)


def test_a_hang_up_or_a_failure_of_one_choice_ends_them_all(scripted):
    server, script = scripted
    script.pace(2)
    endless = {"messages": HELLO, "n": 50, "ignore_eos": True}
    connection = server.begin("POST", "/v1/chat/completions", endless)
    server.wait_until(lambda: load(server) == (2, 0))
    connection.close()
    server.wait_until(lambda: server.health()["requests"]["cancelled"] == 2)

    chunks = chat(server, n=50, stream=True, extra_body={"ignore_eos": True})
    next(chunk for chunk in chunks if chunk.choices[0].index == 1)
    with script.failing(), pytest.raises(openai.APIError):
        list(chunks)
    assert load(server) == (0, 0)
    assert len(chat(server, n=3).choices) == 3


def test_a_batch_hears_that_the_server_stops(scripted):
    server, script = scripted
    chunks = complete(server, prompt=["a"] * 2000, stream=True, extra_body={"ignore_eos": True})
    script.pace(2)
    next(chunks)
    server.process.terminate()
    with pytest.raises(openai.APIError, match="shutting down"):
        list(chunks)
    assert server.process.wait() == 0
