"""The interface of reply formats: a table of tokens, the example, and a reader of its own."""

import re
import tempfile
from pathlib import Path

import pytest

from support import tiny_models, tool_templates
from support.clients import CLIENTS, Chat, opening, tool
from support.command import build_folder
from support.plugins import build_plugins, check
from support.scripted import Script
from support.server import run, set_flags
from support.speakers import add_tokens

SHIPPED = build_folder() / "lib/reprise/plugins"
CHANNELS = build_folder() / "tests/plugins/reply_formats/channels.so"
WRITE = tool("write", text={"type": "string"})
COUNT = tool("count", n={"enum": [7]})

TEMPLATE = r"""
{%- if messages[0].role == 'system' or tools or depth %}{{ '<|im_start|>system\n' + (depth or '') }}
  {{- messages[0].content if messages[0].role == 'system' else '' }}
  {%- for tool in tools or [] %}{{ '\n' }}{{ tool | tojson }}{% endfor %}{{ '<|im_end|>\n' }}
{%- endif %}
{%- for m in messages if m.role != 'system' %}{{ '<|im_start|>' + m.role + '\n' }}
  {%- if m.role == 'assistant' %}REPLY{% else %}{{ m.content + '<|im_end|>\n' }}{% endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""

MINISTRAL = {
    "tokens": ["[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"],
    "reply": r"""
{%- if m.reasoning_content %}[THINK]{{ m.reasoning_content }}[/THINK]{% endif %}{{ m.content }}
{%- for call in m.tool_calls or [] %}
  {{- '[TOOL_CALLS]' + call.function.name + '[ARGS]' + call.function.arguments | tojson }}
{%- endfor %}{{ '<|im_end|>\n' }}""",
    "think": "[THINK]{}[/THINK]",
    "text": "{}",
    "call": "[TOOL_CALLS]{}[ARGS]{}",
}
FUNCTIONARY = {
    "tokens": [],
    "reply": r"""
{%- if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}
{%- for call in m.tool_calls or [] %}
  {{- '<function=' + call.function.name + '>' + call.function.arguments | tojson + '</function>' }}
{%- endfor %}{{ '<|im_end|>\n' }}""",
    "think": "<think>{}</think>",
    "text": "{}",
    "call": "<function={}>{}</function>",
}
HARMONY = {
    "tokens": ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|call|>"],
    "reply": r"""
{%- if m.musing %}<|channel|>analysis<|message|>{{ m.musing }}<|end|><|start|>assistant{% endif %}
{%- if m.tool_calls %}{% set f = m.tool_calls[0].function %}
  {{- '<|channel|>commentary to=functions.' + f.name + ' json<|message|>' + f.arguments | tojson }}
  {{- '<|call|>\n' }}
{%- else %}<|channel|>final<|message|>{{ m.content + '<|im_end|>\n' }}{% endif %}""",
    "think": "<|channel|>analysis<|message|>{}<|end|><|start|>assistant",
    "text": "<|channel|>final<|message|>{}",
    "call": "<|channel|>commentary to=functions.{} json<|message|>{}<|call|>",
}


class Model:
    """A scripted model whose last words have become the format's control tokens."""

    def __init__(self, folder, form):
        self.form, self.script = form, Script(folder / "script")
        template = TEMPLATE.replace("REPLY", form["reply"])
        self.folder = self.script.write_model(chat_template=template)
        self.ids = add_tokens(self.folder, form["tokens"])

    def spell(self, part, *words):
        """The markers as tokens, and the words in bytes."""
        markup = self.form[part]
        for token, number in self.ids.items():
            markup = markup.replace(token, chr(number))
        pieces = markup.split("{}")
        fillings = [*(word.encode() for word in words), b""]
        return [
            token
            for piece, filling in zip(pieces, fillings, strict=True)
            for token in (*map(ord, piece), *filling)
        ]


@pytest.fixture(scope="session")
def example(installed, tmp_path_factory):
    """The example, built on the installed SDK alone."""
    source = installed / "share/reprise/examples/functionary"
    build = tmp_path_factory.mktemp("functionary")
    return build_plugins(source, build, f"-DCMAKE_PREFIX_PATH={installed}") / "functionary.so"


@pytest.fixture
def serve(start, tmp_path, example):
    def serve(form, settings=None):
        model = Model(Path(tempfile.mkdtemp(dir=tmp_path)), form)
        path = [*model.script.settings["plugins.path"], str(example.parent), str(CHANNELS.parent)]
        settings = model.script.settings | {"plugins.path": path} | (settings or {})
        return start(settings, model.folder), model

    return serve


@pytest.fixture(params=[MINISTRAL, HARMONY], ids=["table", "reader"])
def form(request):
    return request.param


@pytest.mark.parametrize(
    ("form", "fault"),
    [(MINISTRAL, ""), (FUNCTIONARY, ""), (HARMONY, ""), (HARMONY, "declines")],
    ids=["table", "example", "reader", "reader alone"],
)
def test_a_tool_loop_parses_and_stays_warm(serve, form, fault):
    server, model = serve(form, {"plugin.channels.fault": fault})
    thought = model.spell("think", "Hm, é.")
    model.script.say(thought + model.spell("call", "write", '{"text":"a}"}'))
    model.script.on("done", thought + model.spell("text", "It is written."))
    for protocol in CLIENTS:
        for stream in (False, True):
            client = protocol(server, [WRITE], opening())
            first = client.ask("Write", stream)
            assert first.said() == ("Hm, é.", "", [("write", {"text": "a}"})], "calls")
            client.answer_calls("done")
            second = client.ask(stream=stream)
            assert second.said() == ("Hm, é.", "It is written.", [], "stop")
            third = client.ask("Thanks", stream)
            for before, after in [(first, second), (second, third)]:
                assert after.cached_tokens >= before.prompt_tokens + before.reply_tokens - 1
                assert after.report["warnings"] == []


def test_a_markers_spelling_in_ordinary_tokens_stays_text(serve, form):
    server, model = serve(form)
    words = form["think"].format("No.") + form["call"].format("write", '{"text": "a"}')
    model.script.say(model.spell("text", words))
    for stream in (False, True):
        for wish in ({}, {"choice": "none"}):
            client = Chat(server, [WRITE], opening())
            first = client.ask("Show a call", stream, **wish)
            assert first.said() == ("", words, [], "stop")
            assert client.ask("More").cached_tokens >= first.prompt_tokens + first.reply_tokens - 1


def test_calls_answers_and_reasoning_are_constrained(serve, form):
    server, model = serve(form)
    # Where the script's next token is forbidden, the model takes one that is allowed.
    model.script.say(model.spell("call", "count", '{"n":8}'))
    assert Chat(server, [COUNT]).ask("Count").calls == [("count", {"n": 8})]
    assert Chat(server, [COUNT]).ask("Count", choice="required").calls == [("count", {"n": 7})]
    model.script.say(model.spell("text", "No."))
    quick = {"reasoning": False, "max_tokens": 100}
    turn = Chat(server, [WRITE, COUNT]).ask("Count", choice="count", **quick)
    assert turn.calls == [("count", {"n": 7})]
    assert Chat(server).ask("Count", schema={"enum": [7]}, **quick).said() == ("", "7", [], "stop")
    model.script.say(model.spell("think", "0123456789"))
    assert Chat(server).ask("Hi", reasoning=4).reasoning == "0123"


def test_a_stop_string_counts_only_in_the_text(serve, form):
    server, model = serve(form)
    client = Chat(server, [WRITE])
    client.extra = {"stop": ["STOP", "[", "<"]}
    thought = model.spell("think", "No STOP here.")
    model.script.say(thought + model.spell("text", "Yes. STOP No."))
    assert client.ask("Hi", True).said() == ("No STOP here.", "Yes. ", [], "stop")
    model.script.say(thought + model.spell("call", "write", '{"text":"STOP"}'))
    assert client.ask("Hi", True).calls == [("write", {"text": "STOP"})]


def test_a_reply_is_continued_in_its_own_syntax(serve, form):
    server, model = serve(form)
    model.script.say("345")
    client = Chat(server)
    client.add("user", "Count")
    client.history.append({"role": "assistant", "reasoning_content": "So.", "content": "12"})
    client.extra = {"continue_final_message": True}
    assert client.ask().said() == ("", "345", [], "stop")


def test_effort_and_earlier_reasoning_reach_the_template_as_the_format_says(serve):
    server, _ = serve(HARMONY)
    reply = {"role": "assistant", "reasoning_content": "Deep thought", "content": "Yes."}
    messages = [{"role": "user", "content": "Hi"}, reply, {"role": "user", "content": "So?"}]
    prompt = server.post("/apply-template", messages=messages, reasoning_effort="low")["prompt"]
    assert "system\nlow" in prompt and "analysis<|message|>Deep thought<|end|>" in prompt


def test_a_format_may_decline_to_be_constrained(serve):
    server, model = serve(HARMONY, {"plugin.channels.fault": "declines"})
    model.script.say(model.spell("call", "count", '{"n":7}'))
    strict = COUNT | {"strict": True}
    assert Chat(server, [strict]).ask("Count").calls == [("count", {"n": 7})]
    for wish in ({"choice": "required"}, {"schema": {"enum": [7]}}):
        with pytest.raises(Chat.error, match="channels does not let calls be constrained"):
            Chat(server, [COUNT]).ask("Count", **wish)
    turn = Chat(server, [COUNT]).ask("Count", choice="none")
    assert not turn.calls and '{"n":7}' in turn.text and turn.warns("left as text")
    model.script.say(model.spell("call", "count", '{"n":8}'))
    with pytest.raises(Exception, match="does not meet its strict schema"):
        Chat(server, [strict]).ask("Count")


def test_a_reader_that_fails_fails_only_its_request(serve):
    server, model = serve(HARMONY, {"plugin.channels.fault": "throws"})
    model.script.say(model.spell("text", "Yes!"))
    client = Chat(server)
    client.extra = {"stop": ["STOP"]}
    with pytest.raises(Exception, match="the reply format channels failed: it met a bang") as error:
        client.ask("Hi")
    assert "schema_violation" not in str(error.value)
    model.script.say(model.spell("text", "Yes."))
    assert Chat(server).ask("Hi").text == "Yes."


def test_a_mended_format_is_not_given_the_old_ones_transcripts(serve, tmp_path):
    def replayed(fault, is_first=False):
        disk = {"use.tiers": ["disk"], "plugin.disk.path": str(tmp_path / "pages")}
        server, model = serve(HARMONY, disk | {"plugin.channels.fault": fault})
        model.script.say(model.spell("text", "Yes."))
        messages = [{"role": "user", "content": "Hi"}]
        if is_first:
            server.post("/v1/chat/completions", messages=messages)
        messages += [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": "So?"}]
        reply = server.post("/v1/chat/completions", messages=messages, cache=False)
        assert server.stop() == 0
        return reply["reprise"]["replayed"]

    assert replayed("", is_first=True) == replayed("") > 0
    assert replayed("declines") == 0


def test_an_option_of_a_format_that_is_not_chosen_warns(serve, form):
    server, _ = serve(form, {"plugin.channels.fault": "declines"})
    assert ("plugin.channels.fault has no effect" in server.log()) == (form is MINISTRAL)


def test_the_terminal_sends_a_reply_back_as_its_format_read_it(serve, tmp_path):
    settings = {"history.render": "template"}
    server, model = serve(HARMONY, settings)
    model.script.say(model.spell("text", "Yes."))
    turns = [("user", "Hi"), ("assistant", "Yes."), ("user", "So?")]
    messages = [{"role": role, "content": text} for role, text in turns]
    path = [*model.script.settings["plugins.path"], str(CHANNELS.parent)]
    flags = set_flags(model.script.settings | settings | {"plugins.path": path})
    summaries = run(tmp_path, "chat", model.folder, *flags, stdin="Hi\nSo?\n").stderr
    reused, read = re.findall(r"\[reused (\d+), read (\d+)", summaries)[1]
    assert int(reused) + int(read) == len(server.post("/tokenize", messages=messages)["tokens"])


def test_a_call_that_no_plugin_reads_is_an_error(start, tmp_path):
    model = Model(tmp_path, FUNCTIONARY)
    server = start(model.script.settings, model.folder)
    model.script.say(model.spell("think", "Hm.") + model.spell("text", "No."))
    assert Chat(server, [WRITE]).ask("Hi").said() == ("Hm.", "No.", [], "stop")
    model.script.say(model.spell("call", "write", "{}"))
    with pytest.raises(Chat.error, match="own format, which cannot be read"):
        Chat(server, [WRITE]).ask("Hi")


def test_the_setting_overrides_the_template(start, tmp_path):
    script = Script(tmp_path / "script")
    server = start(script.settings | {"model.reply_format": "llama-json"}, script.write_model())
    assert "reply format: llama-json" in server.log()
    script.say(tool_templates.call("write", {"text": "a"}, "llama3"))
    turn = Chat(server, [WRITE]).ask("Hi")
    assert turn.calls == [("write", {"text": "a"})] and turn.report["warnings"] == []
    result = run(tmp_path, "serve", "--set", "model.reply_format=qwen_xml")
    assert result.returncode != 0 and "model.reply_format" in result.stderr
    assert "hermes, llama-json, mistral-calls, qwen-xml" in result.stderr


def test_a_reader_needs_its_tokens(tmp_path):
    model = tiny_models.write_folder(tmp_path / "tiny")
    flags = [f"--set=plugins.path={CHANNELS.parent}", "--set=model.reply_format=channels"]
    result = run(tmp_path, "serve", model, *flags)
    assert result.returncode != 0 and 'needs the token "<|start|>"' in result.stderr


def test_a_format_that_lacks_a_token_is_passed_over(start, tmp_path):
    model = Model(tmp_path, HARMONY)
    log = start(model.script.settings, model.folder).log()
    assert 'harmony needs the token "<|constrain|>"' in log and "none fits" in log


WITHOUT_TOKENS = ["hermes", "qwen-xml", "llama-json", "glm-xml", "example"]
WITH_TOKENS = ["gemma-calls", "harmony", "atem", "mistral-calls", "channels"]


@pytest.mark.parametrize("name", WITHOUT_TOKENS + WITH_TOKENS)
def test_sound_formats_keep_their_rules(name, example, tmp_path):
    file = {"example": example, "channels": CHANNELS}.get(name, SHIPPED / f"{name}.so")
    found = check(tmp_path, file)
    assert found["passed"], found["broken"]
    assert len(found["skipped"]) == (2 if name in WITHOUT_TOKENS else 1)  # One takes a model.


@pytest.mark.parametrize(
    ("fault", "rule", "detail"),
    [
        ("claims all", "claims no foreign template", "shows nothing"),
        ("other separator", "a call is read back", "misreads"),
        ("splits characters", "reasoning and text are read back", "not UTF-8"),
        ("drops calls", "refused or cut off", "cut off is lost"),
        ("cuts at bars", "in other tokens stays text", "for a marker"),
        ("drops headers", "loses no words", "is lost"),
        ("remembers", "read alike", "in two ways"),
    ],
)
def test_a_fault_breaks_its_rule_and_no_other(fault, rule, detail, tmp_path):
    [(name, said)] = check(tmp_path, CHANNELS, settings={"plugin.channels.fault": fault})[
        "broken"
    ].items()
    assert rule in name and detail in said


def test_an_unusable_description_breaks_every_rule(tmp_path):
    broken = check(tmp_path, CHANNELS, settings={"plugin.channels.fault": "no separator"})["broken"]
    assert len(broken) == 8 and all("`after_name` is blank" in said for said in broken.values())
