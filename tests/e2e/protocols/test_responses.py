"""What only OpenAI's Responses API has."""

import json

import openai
import pytest

from support.clients import Responses, opening
from support.tool_templates import call, think

FUNCTION = {"type": "function", "name": "read", "parameters": {"type": "object"}}
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
TOOLS = [
    FUNCTION,
    {"type": "custom", "name": "patch", "format": GRAMMAR},
    {"type": "namespace", "name": "files", "description": "Files.", "tools": [FUNCTION]},
    {"type": "web_search", "external_web_access": False},
]
PATCH = '*** Begin\n+é "😀" \\u\n*** End'


@pytest.fixture
def api(server):
    return Responses(server).api.responses


def final(api, stream, **body):
    if not stream:
        return api.create(model="tiny", **body)
    with api.stream(model="tiny", **body) as events:
        return events.get_final_response()


def test_function_custom_and_namespace_tools_can_be_called(api, script, stream):
    script.say(
        "\n".join([call("read", {}), call("patch", {"input": PATCH}), call("files__read", {})])
    )
    ask = [{"role": "developer", "content": opening()}, {"role": "user", "content": "All three"}]
    reply = final(api, stream, input=ask, tools=TOOLS)
    function, custom, inner = reply.output
    assert (function.type, function.name, function.namespace) == ("function_call", "read", None)
    assert (custom.type, custom.name, custom.input) == ("custom_tool_call", "patch", PATCH)
    assert (inner.type, inner.name, inner.namespace) == ("function_call", "read", "files")
    grammar, hosted = reply.reprise["warnings"]
    assert "not enforced" in grammar and '"web_search" is unavailable' in hosted

    items = [item.model_dump(exclude_none=True) for item in reply.output]
    items += [
        {"type": f"{i.type}_output", "call_id": i.call_id, "output": "x"} for i in reply.output
    ]
    after = final(api, stream, input=ask + items, tools=TOOLS)
    assert after.usage.input_tokens_details.cached_tokens >= reply.usage.total_tokens - 1


@pytest.mark.parametrize("escaped", [False, True])
def test_a_custom_tools_input_is_streamed_as_text(api, script, escaped):
    inside = json.dumps({"name": "patch", "arguments": {"input": PATCH}}, ensure_ascii=escaped)
    script.say(f"<tool_call>\n{inside}\n</tool_call>")
    events = api.create(model="tiny", input="Patch", tools=TOOLS, stream=True)
    deltas = [e.delta for e in events if e.type == "response.custom_tool_call_input.delta"]
    assert "".join(deltas) == PATCH and len(deltas) > 10


def test_previous_response_id_continues_and_branches(api, script, stream):
    script.on("Start", think("Hm.") + call("read", {}))
    script.on("result", "Done.")
    options = {"tools": [FUNCTION], "instructions": opening()}
    first = final(api, stream, input="Start", **options)
    lengths = []
    for result in ("result 1", "result 22"):
        output = {"type": "function_call_output", "call_id": first.output[1].call_id}
        reply = final(
            api,
            stream,
            input=[output | {"output": result}],
            previous_response_id=first.id,
            **options,
        )
        assert (reply.output_text, reply.previous_response_id) == ("Done.", first.id)
        assert reply.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 1
        lengths.append(reply.usage.input_tokens)
    assert lengths[1] == lengths[0] + 1
    third = final(api, stream, input="More", previous_response_id=reply.id, **options)
    assert third.usage.input_tokens_details.cached_tokens >= reply.usage.total_tokens - 1


def test_instructions_are_not_carried_over(api):
    plain = api.create(model="tiny", input="Hi")
    guided = api.create(model="tiny", input="Hi", instructions="Be brief.")
    after = [
        api.create(model="tiny", input="So", previous_response_id=r.id) for r in (plain, guided)
    ]
    assert after[0].usage.input_tokens == after[1].usage.input_tokens


@pytest.mark.parametrize("fields", [{"store": False}, {"extra_body": {"cache": False}}])
def test_a_response_that_was_not_stored_is_not_found(api, fields):
    reply = api.create(model="tiny", input="Hi", **fields)
    with pytest.raises(openai.BadRequestError) as refusal:
        api.create(model="tiny", input="So", previous_response_id=reply.id)
    assert refusal.value.code == "previous_response_not_found"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"prompt_cache_key": "k"}, "prompt_cache_key"),
        ({"include": ["reasoning.encrypted_content"]}, "include"),
        ({"truncation": "auto"}, "truncation"),
        ({"text": {"verbosity": "low"}}, "text.verbosity"),
        ({"reasoning": {"summary": "auto"}}, "reasoning.summary"),
        (
            {"input": [{"type": "web_search_call"}, {"role": "user", "content": "a"}]},
            "input[0].type",
        ),
    ],
)
def test_a_field_with_no_effect_is_named(server, fields, named):
    [warning] = server.post(Responses.path, **{"input": "Hi"} | fields)["reprise"]["warnings"]
    assert warning.startswith(f"{named} has no effect")


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": []}, "input"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input[0].id"),
        ({"conversation": "c"}, "conversation"),
        ({"background": True}, "background"),
        ({"tools": [FUNCTION, FUNCTION]}, "tools[1]"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice.type"),
    ],
)
def test_what_would_give_a_wrong_answer_is_refused(server, fields, param):
    reply = server.request("POST", Responses.path, {"input": "Hi"} | fields)
    assert (reply.status, reply.json()["error"]["param"]) == (400, param)


def test_the_store_is_bounded_and_keeps_what_is_in_use(start_scripted):
    server, _ = start_scripted({"memory.limit": "256M"})
    api = Responses(server).api.responses
    # It is stored, but the template drops it before a question, so there is little to read.
    reasoning = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "a" * 2**20}]}
    question = {"role": "user", "content": "Hi"}

    def create(megabytes, previous=None):
        items = [question, reasoning] * megabytes + [question]
        return api.create(model="tiny", input=items, previous_response_id=previous)

    stale, used = create(1), create(1)
    for _ in range(3):
        create(1)
        used = create(0, used.id)
    with pytest.raises(openai.BadRequestError, match="is not known"):
        create(0, stale.id)
    assert "store has no effect" in create(3, used.id).reprise["warnings"][-1]
    assert create(0, used.id).output_text == "OK"
