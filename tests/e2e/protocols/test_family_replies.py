"""Each family's own calls and reasoning, with small templates. tests/oracle has the real ones."""

import pytest

from support.clients import Chat
from support.speaker_checks import SpeakerChecks, serving
from support.speakers import GO, SPEAKERS


@pytest.fixture(scope="module", params=[name for name, it in SPEAKERS.items() if it.template])
def served(request, tmp_path_factory):
    speaker = SPEAKERS[request.param]
    with serving(tmp_path_factory.mktemp("speaker"), speaker, speaker.template) as both:
        yield both


class TestSmallTemplates(SpeakerChecks):
    def test_reasoning_is_continued(self, served):
        server, model = served
        thought = model.speaker.think.split("{}")[1]
        model.script.say(model.tokens("!" + thought + model.speaker.text.format("Yes.")))
        client = Chat(server)
        client.add("user", "Hi")
        client.history.append({"role": "assistant", "reasoning_content": GO + " I want to"})
        client.extra = {
            "continue_final_message": True,
            "chat_template_kwargs": {"enable_thinking": True},
        }
        assert client.ask().said() == ("!", "Yes.", [], "stop")


@pytest.mark.parametrize(
    ("name", "line", "high"),
    [
        ("qwen4", "effort {}<", "xhigh"),
        ("gpt-oss", "Reasoning: {}<", "high"),
        ("glimmer", "strength: {}<", "high"),
    ],
)
def test_an_effort_reaches_the_template_as_one_that_it_knows(name, line, high, tmp_path):
    with serving(tmp_path, SPEAKERS[name], SPEAKERS[name].template) as (server, _):
        for effort, shown in [("low", "low"), ("minimal", "low"), ("high", high)]:
            asked = {"messages": [{"role": "user", "content": "Hi"}], "reasoning_effort": effort}
            assert line.format(shown) in server.post("/apply-template", **asked)["prompt"]
