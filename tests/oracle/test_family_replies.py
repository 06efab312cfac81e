"""Each family's own calls and reasoning, with its real template and a scripted model."""

import json

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from support import llama_cpp
from support.speaker_checks import ARGUMENTS, COUNT, WRITE, SpeakerChecks, serving
from support.speakers import SPEAKERS


def source_of(speaker):
    return (llama_cpp.source() / f"models/templates/{speaker.real_template}.jinja").read_text()


def as_the_template_wants(message, speaker):
    message = json.loads(json.dumps(message))
    for call in message.get("tool_calls", []):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    if "reasoning_content" in message and speaker.format == "harmony":
        message["thinking"] = message.pop("reasoning_content")
    if "reasoning_content" in message and speaker.format == "mistral-calls":
        thought = {"type": "thinking", "thinking": message.pop("reasoning_content")}
        message["content"] = [thought, {"type": "text", "text": message["content"]}]
    return message


@pytest.fixture(scope="module", params=[name for name, it in SPEAKERS.items() if it.real_template])
def served(request, tmp_path_factory):
    speaker = SPEAKERS[request.param]
    with serving(tmp_path_factory.mktemp("speaker"), speaker, source_of(speaker)) as both:
        yield both


class TestRealTemplates(SpeakerChecks):
    @pytest.mark.parametrize("thinks", [False, True])
    def test_the_prompts_of_a_tool_loop_equal_jinja2s(self, served, thinks):
        server, model = served
        thought = {"reasoning_content": "Hm."} if thinks else {}
        function = {"name": "write", "arguments": json.dumps(ARGUMENTS)}
        call = {"id": "call00001", "type": "function", "function": function}
        turn = [
            {"role": "user", "content": "Write"},
            {"role": "assistant", "content": "", "tool_calls": [call], **thought},
            {"role": "tool", "tool_call_id": call["id"], "content": "Wrote é"},
            {"role": "assistant", "content": "Done.", **thought},
        ]
        messages = [{"role": "system", "content": "Be brief."}, *turn, *turn]
        tools = [{"type": "function", "function": each} for each in (WRITE, COUNT)]
        variables = {"enable_thinking": True} if thinks else {}
        for count in range(2, len(messages), 2):
            [expected], _ = render_jinja_template(
                [[as_the_template_wants(each, model.speaker) for each in messages[:count]]],
                tools=tools,
                chat_template=source_of(model.speaker),
                add_generation_prompt=True,
                bos_token="<|endoftext|>",
                eos_token=model.speaker.end,
                **variables,
            )
            asked = {"messages": messages[:count], "tools": tools}
            shown = server.post("/apply-template", **asked, chat_template_kwargs=variables)
            assert shown["prompt"] == expected
