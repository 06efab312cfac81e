"""Chat requests and the shapes of their replies, as the official client reads them."""

import json

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from support import tiny_models

HELLO = [{"role": "user", "content": "Hello there!"}]
TOOL = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": '{"a": 1}'}}
STEADY = {"model": "tiny", "seed": 1, "max_tokens": 40, "extra_body": {"ignore_eos": True}}


def warnings(server, **fields):
    reply = server.post("/v1/chat/completions", **{"messages": HELLO, "max_tokens": 1} | fields)
    return reply["reprise"]["warnings"]


def test_a_whole_reply_fits_the_clients_schema_and_adds_up(tiny):
    body = tiny.post("/v1/chat/completions", messages=HELLO, max_tokens=5, ignore_eos=True)
    reply = ChatCompletion.model_validate(body, strict=True)
    prompt = len(tiny.post("/tokenize", messages=HELLO)["tokens"])
    usage, report = reply.usage, reply.reprise
    assert (reply.model, reply.choices[0].finish_reason) == ("tiny", "length")
    assert (usage.prompt_tokens, usage.completion_tokens) == (prompt, 5)
    assert usage.total_tokens == prompt + 5
    assert report["reused"] + report["read"] == prompt
    assert usage.prompt_tokens_details.cached_tokens == report["reused"]
    assert " ".join(report) == (
        "reused read source miss drafted accepted replayed compressed warnings timings"
    )


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_streams_last_event_has_the_usage_and_the_report(tiny, include_usage):
    options = {"stream": True, "stream_options": {"include_usage": include_usage}}
    body = {"messages": HELLO, "max_tokens": 5, "ignore_eos": True, **options}
    reply = tiny.request("POST", "/v1/chat/completions", body)
    assert reply.headers.get_content_type() == "text/event-stream"
    *events, done = (line[6:] for line in reply.body.split(b"\n") if line.startswith(b"data: "))
    assert done == b"[DONE]"
    chunks = [ChatCompletionChunk.model_validate_json(event, strict=True) for event in events]
    assert len({chunk.id for chunk in chunks}) == 1
    assert chunks[0].choices[0].delta.role == "assistant"
    *earlier, last = [chunk.choices[0].finish_reason for chunk in chunks if chunk.choices]
    assert (set(earlier), last) == ({None}, "length")
    assert len(chunks[-1].choices) == (0 if include_usage else 1)
    assert (chunks[-1].usage.completion_tokens, chunks[-1].reprise["warnings"]) == (5, [])


def test_the_clients_accumulator_rebuilds_the_whole_reply(tiny):
    request = {"messages": HELLO, "logprobs": True, "top_logprobs": 3, **STEADY}
    whole = tiny.client.chat.completions.create(**request).choices[0]
    with tiny.client.chat.completions.stream(**request) as stream:
        stream.until_done()
        streamed = stream.current_completion_snapshot.choices[0]
    assert streamed.message.content == whole.message.content
    assert streamed.logprobs.content == whole.logprobs.content
    assert [len(entry.top_logprobs) for entry in whole.logprobs.content] == [3] * 40


def test_logprob_bytes_spell_the_text_even_where_tokens_split_characters(tiny):
    bias = dict.fromkeys(map(str, "aé".encode()), 100)
    choice = tiny.client.chat.completions.create(
        messages=HELLO, logprobs=True, logit_bias=bias, temperature=2, **STEADY
    ).choices[0]
    spelled = b"".join(bytes(entry.bytes) for entry in choice.logprobs.content)
    assert "é" in choice.message.content
    assert spelled.decode(errors="replace") == choice.message.content
    assert {entry.token for entry in choice.logprobs.content} == {"a", r"bytes:\xc3", r"bytes:\xa9"}


def test_a_report_tells_a_new_an_appended_and_an_edited_conversation(start):
    server = start()

    def ask(*texts):
        roles = ["user", "assistant"] * len(texts)
        messages = [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)]
        options = {"max_tokens": 3, "logit_bias": {ord("7"): 100}}
        return server.post("/v1/chat/completions", messages=messages, **options)["reprise"]

    first = ask("What is the weather?")
    assert (first["source"], first["miss"]["reason"]) == ("none", "new_conversation")
    second = ask("What is the weather?", "777", "And in the north?")
    assert (second["source"], second["miss"]) == ("resident", None)
    assert second["reused"] >= first["read"] + 2
    assert (
        ask("What is the weather?", "778", "And in the north?")["miss"]["reason"]
        == "history_edited"
    )


def test_every_part_of_a_conversation_reaches_the_template(start, tmp_path):
    template = "{{ {'messages': messages, 'tools': tools, 'mood': mood} | tojson }}"
    template += "{% if false %}{{ messages[0].tool_calls }}{% endif %}"
    server = start(model=tiny_models.write_folder(tmp_path, chat_template=template))
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": text} for text in "ab"]},
        {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "text"},
    ]
    extra = {"tools": [TOOL], "chat_template_kwargs": {"mood": "calm"}}
    seen = json.loads(server.post("/apply-template", messages=messages, **extra)["prompt"])
    system, user, assistant, tool = seen["messages"]
    assert (seen["tools"], seen["mood"]) == ([TOOL], "calm")
    assert (system["role"], user["content"], tool["tool_call_id"]) == ("system", "a\nb", "c1")
    assert assistant["reasoning_content"] == "Hm."
    assert assistant["tool_calls"][0]["function"] == {"name": "read", "arguments": {"a": 1}}


def test_the_template_and_the_tokenizer_can_be_asked(tiny):
    turn = "<|im_start|>user\nHello there!<|im_end|>\n"
    prompt = tiny.post("/apply-template", messages=HELLO)
    assert prompt == {"prompt": turn + "<|im_start|>assistant\n"}
    assert (
        tiny.post("/apply-template", messages=HELLO, add_generation_prompt=False)["prompt"] == turn
    )
    assert tiny.post("/tokenize", content=prompt["prompt"]) == tiny.post(
        "/tokenize", messages=HELLO
    )
    end = tiny_models.TOKEN_IDS["<|im_end|>"]
    assert tiny.post("/tokenize", content="<|im_end|>") == {"tokens": [end]}
    assert end not in tiny.post("/tokenize", content="<|im_end|>", parse_special=False)["tokens"]
    pieces = tiny.post("/tokenize", content="7é", with_pieces=True)["tokens"]
    assert [entry["piece"] for entry in pieces] == ["7", [0xC3], [0xA9]]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"model": "another"}, "model"),
        ({"tempreature": 1}, "tempreature"),
        ({"verbosity": "low"}, "verbosity"),
        ({"tools": [{"type": "web_search"}]}, "tools[0]"),
        ({"stop": ["x", ""]}, "stop[1]"),
        ({"max_completion_tokens": 2}, "max_tokens"),
        ({"stream_options": {"other": True}}, "stream_options.other"),
        ({"messages": [HELLO[0] | {"cache_control": {}}] * 3}, "messages[].cache_control"),
    ],
)
def test_a_field_with_no_effect_is_named(tiny, fields, named):
    [warning] = warnings(tiny, **fields)
    assert warning.startswith(f"{named} has no effect")


def test_only_an_assistant_message_may_lack_content_without_a_warning(tiny):
    [warning] = warnings(tiny, messages=[*HELLO, {"role": "assistant"}, {"role": "user"}])
    assert warning.startswith("messages[2] has no content")


def test_warnings_are_bounded(tiny):
    assert len(warnings(tiny, **{f"field{number}": 1 for number in range(1000)})) < 40


def test_nulls_and_usual_values_draw_no_warning(tiny):
    usual = {"model": "tiny", "n": 1, "response_format": {"type": "text"}, "tool_choice": "auto"}
    assert warnings(tiny, tools=[], stop=[], store=False, top_k=-1, max_tokens=1.0, **usual) == []
    nulls = "model n stop seed temperature top_p tools logit_bias logprobs stream_options unknown"
    assert warnings(tiny, **dict.fromkeys(nulls.split())) == []


def test_a_reply_is_accepted_back_as_history(tiny):
    reply = tiny.client.chat.completions.create(messages=HELLO, **STEADY).choices[0].message
    assert warnings(tiny, messages=[*HELLO, reply.model_dump(), *HELLO]) == []


def test_the_model_is_listed(tiny):
    assert [(m.id, m.context_length) for m in tiny.client.models.list()] == [("tiny", 512)]


def test_a_models_second_template_serves_requests_with_tools(start, tmp_path):
    model = tiny_models.write_folder(tmp_path / "model")
    templates = [
        {"name": "default", "template": "plain {{ messages[0].content }}"},
        {"name": "tool_use", "template": "{{ tools | tojson }} tooled {{ messages[0].content }}"},
    ]
    (model / "tokenizer_config.json").write_text(json.dumps({"chat_template": templates}))
    server = start(model=model)
    messages = [{"role": "user", "content": "Hi"}]
    tools = [{"type": "function", "function": {"name": "look"}}]
    assert server.post("/apply-template", messages=messages)["prompt"] == "plain Hi"
    with_tools = server.post("/apply-template", messages=messages, tools=tools)["prompt"]
    assert with_tools == f"{json.dumps(tools)} tooled Hi"
