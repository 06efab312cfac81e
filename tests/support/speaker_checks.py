"""What must hold for each family's replies, with a small template and with the real one.

The module of a subclass has the fixture `served`: a server and its SpeakingModel.
"""

import contextlib

import pytest

from support.clients import CLIENTS, Chat, opening, tool
from support.server import Server
from support.speakers import GO, SPEAKERS, SpeakingModel

WRITE = tool("write", text={"type": "string"}, at={"type": "object"}, n={"type": "integer"})
COUNT = tool("count", n={"enum": [7]})
# The text looks like JSON, and the keys are not sorted.
ARGUMENTS = {"text": '{"a": [1]}\n\\ é "b', "n": 5, "at": {"z": ["x", True], "y": 1.5}}


@contextlib.contextmanager
def serving(folder, speaker, template):
    model = SpeakingModel(folder, speaker, template)
    (folder / "server").mkdir()
    with Server(model.folder, folder / "server", model.script.settings) as server:
        assert f"reply format: {speaker.format}" in server.log()
        yield server, model


def thinking(protocol, server, tools):
    """Gemma reasons only if it is asked to."""
    client = protocol(server, tools, opening())
    client.extra = {"chat_template_kwargs": {"enable_thinking": True}}
    return client


def assert_warm(client):
    for before, after in zip(client.turns, client.turns[1:], strict=False):
        assert after.cached_tokens >= before.prompt_tokens + before.reply_tokens - 1, after.report
    for turn in client.turns:
        assert [it for it in turn.report["warnings"] if "no effect" not in it] == []


class SpeakerChecks:
    @pytest.fixture(autouse=True)
    def _fresh_script(self, served):
        served[1].script.reset()

    @pytest.mark.parametrize("stream", [False, True])
    @pytest.mark.parametrize("protocol", CLIENTS)
    def test_a_tool_loop_with_reasoning_parses_and_stays_warm(self, served, protocol, stream):
        server, model = served
        thought = "Hm, é to do." if model.speaker.reasons else ""
        one = [("write", ARGUMENTS)]
        two = [("count", {"n": 7}), ("write", {"text": "5"})]
        two = two[: 1 if model.speaker.between_calls is None else 2]
        model.script.say(model.reply(thought, calls=one))
        model.script.on("Wrote", model.reply(thought, "Next.", two))
        model.script.on("Counted", model.reply(thought, "It is done."))
        client = thinking(protocol, server, [WRITE, COUNT])
        assert client.ask("Write" + GO, stream).said() == (thought, "", one, "calls")
        client.answer_calls("Wrote" + GO)
        assert client.ask(stream=stream).said() == (thought, "Next.", two, "calls")
        client.answer_calls(*["Counted" + GO] * len(two))
        assert client.ask(stream=stream).said() == (thought, "It is done.", [], "stop")
        assert client.ask("Wrote more" + GO, stream).calls == two
        # A question that comes with the results, which Ministral's template would refuse.
        client.answer_calls(*["Stopped"] * len(two))
        assert client.ask("Counted?" + GO, stream).text == "It is done."
        assert_warm(client)

    def test_a_loop_without_reasoning_stays_warm(self, served):
        server, model = served
        model.script.say(model.reply(calls=[("write", {"text": ""})]))
        model.script.on("Wrote", model.reply(text="Done."))
        client = Chat(server, [WRITE], opening())
        assert client.ask("Write" + GO, reasoning=False).calls == [("write", {"text": ""})]
        client.answer_calls("Wrote" + GO)
        assert client.ask(reasoning=False).said() == ("", "Done.", [], "stop")
        client.ask("Wrote" + GO, reasoning=False)
        assert_warm(client)

    def test_calls_are_forced_barred_and_kept_to_their_schema(self, served):
        server, model = served
        thought = "Hm." if model.speaker.reasons else ""
        seven = (thought, "", [("count", {"n": 7})], "calls")

        def ask(tools, **wishes):
            return thinking(Chat, server, tools).ask("Count" + GO, max_tokens=300, **wishes)

        model.script.say(model.reply(thought, calls=[("write", ARGUMENTS)]))
        for tools, wishes in [([WRITE], {"choice": "required"}), ([WRITE | {"strict": True}], {})]:
            assert ask(tools, **wishes).said() == (thought, "", [("write", ARGUMENTS)], "calls")
        assert not ask([WRITE], choice="none").calls
        # The script waits at the 8, so the model is on its own from there.
        model.script.say(model.reply(thought, calls=[("count", {"n": 8})]))
        assert ask([COUNT]).calls == [("count", {"n": 8})]
        assert ask([COUNT], choice="required").said() == seven
        assert ask([COUNT | {"strict": True}]).calls == [("count", {"n": 7})]
        model.script.say(model.reply(thought, "No."))
        assert ask([WRITE, COUNT], choice="count").said() == seven

    def test_an_answer_is_kept_to_its_schema(self, served):
        server, model = served
        thought = "Hm." if model.speaker.reasons else ""
        model.script.say(model.reply(thought, "8"))
        turn = thinking(Chat, server, []).ask("Count" + GO, schema={"enum": [7]})
        assert (turn.reasoning, turn.text.strip(), turn.finish) == (thought, "7", "stop")

    def test_a_budget_ends_the_reasoning_for_good(self, served):
        server, model = served
        if not model.speaker.reasons:
            pytest.skip("it does not reason")
        # After the budget's end, the model tries to open its reasoning again.
        opened = model.speaker.think.split("{}")[0]
        again = model.speaker.think.format("0123") + opened
        has_headers = model.speaker.text != "{}"
        for tools in ([], [WRITE]):
            model.script.say(model.tokens((again if has_headers else opened) + "0123456789"))
            turn = thinking(Chat, server, tools).ask("Hi" + GO, reasoning=5, max_tokens=120)
            assert turn.reasoning in ("0123", "01234")

    def test_a_reply_that_spells_the_markers_is_text_and_is_taken_back(self, served):
        server, model = served
        it = model.speaker
        if it.plain_tokens and it is not SPEAKERS["qwen4"]:
            pytest.skip("its markers count in any tokens")
        words = "So\n" + it.text.format("x") + it.call("write", {"text": "a"})
        start = model.tokens(it.think.format("Hm.") + it.text.format(""))
        model.script.say([*start, *words.encode(), model.ids[it.end]])
        client = thinking(Chat, server, [WRITE])
        assert client.ask("Show" + GO).said() == ("Hm.", words, [], "stop")
        client.ask("More" + GO)
        assert_warm(client)

    def test_a_cold_prompt_has_all_of_the_turn_and_any_tool(self, served):
        server, model = served
        calls = [
            {
                "id": f"call0000{n}",
                "function": {"name": "bare", "arguments": f'{{"k": "Value{n}"}}'},
            }
            for n in (1, 2)
        ]
        thought = "Thought" if model.speaker.reasons else ""
        messages = [
            {"role": "user", "content": "Question"},
            {"role": "assistant", "reasoning_content": thought, "content": "Preface"}
            | {"tool_calls": calls},
            *({"role": "tool", "tool_call_id": it["id"], "content": "Result"} for it in calls),
        ]
        tools = [{"type": "function", "function": {"name": "bare"}}]
        prompt = server.post("/apply-template", messages=messages, tools=tools)["prompt"]
        turn = prompt[prompt.index("Question") :]
        places = [turn.index(word) for word in (thought, "Preface", "Value1", "Result")]
        assert places == sorted(places) and "Value2" in turn and turn.count("Result") == 2
        assert '"arguments"' not in turn, "the calls are in the Hermes format"
