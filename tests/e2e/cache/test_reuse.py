"""What a running server reads again, counted where the backend is called."""

import contextlib
import itertools
import re
import string
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.blobs import list_blobs
from support.model_kinds import every_kind
from support.talk import HEADER, chatml

# Like Qwen's: only the replies after the last user message keep their reasoning.
REWRITING_TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}"
    "{{ m.content.split('</think>')[-1] if m.role == 'assistant' else m.content }}"
    "{{ '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n<think></think>' }}{% endif %}"
)


def test_two_hundred_turns_read_only_what_is_new(serve, new_talk):
    server, talk = serve(), new_talk(alphabet=string.ascii_lowercase)
    assert talk.say(server).reason == "new_conversation"
    for _ in range(200):
        before = talk.last
        turn = talk.append(server, 5)
        # The last token of a reply is sampled, but not read until it comes back.
        assert turn.reused >= before.prompt_tokens + before.reply_tokens - 1
        assert turn.replayed == before.replayed + before.reply_tokens
        assert (turn.source, turn.warnings) == ("resident", [])


@every_kind
def test_side_requests_and_other_conversations_cost_nothing(serve, new_talk, cold):
    server, talks = serve(), [new_talk(seed) for seed in range(6)]
    for talk in talks:
        talk.say(server, 300)

    def go_on(talk):
        for _ in range(4):
            title = {"role": "user", "content": "Give this a title."}
            talk.ask(server, [*talk.messages, title])
            talk.ask(server, [{"role": "user", "content": talk.digits(50)}])
            talk.append(server, 100, after_a_branch=True)
        talk.check_answer(cold, talk.last)

    with ThreadPoolExecutor(len(talks)) as clients:
        list(clients.map(go_on, talks))


@every_kind
def test_a_regeneration_reads_at_most_the_header(serve, talk, cold):
    server = serve()
    for length in (300, 20, 500):
        first = talk.say(server, length)
    for seed in (101, 102):
        again = talk.ask(server, first.messages, seed)
        assert again.text != first.text and again.read <= talk.count(HEADER)
        talk.check_answer(cold, again, seed)
    talk.append(server)


@every_kind
def test_an_edit_resumes_near_it_and_is_named(serve, talk, cold, is_hybrid):
    server = serve()
    for _ in range(10):
        messages = talk.say(server, 600).messages
    # From the last to the first, so that no edit's own resume points serve a later one.
    for index in [*range(18, 10, -1), 8, 4, 0]:
        role, content = messages[index].values()
        edited = [*messages[:index], {"role": role, "content": content[:-2] + "!"}]
        turn = talk.ask(server, edited + messages[index + 1 :])
        start = talk.count(chatml(messages[:index]))
        difference = start + talk.count(f"<|im_start|>{role}\n{content[:-2]}")
        assert turn.reused >= (start if index >= len(messages) - 8 else start - 2048), index
        assert is_hybrid or turn.reused >= difference - 256
        assert turn.reused <= difference and turn.reason == "history_edited"
        assert f"message {index} ({role}) differs at byte {len(content) - 2}" in turn.detail
        if index in (18, 8):
            talk.check_answer(cold, turn, 1)


@pytest.mark.parametrize("between", ["nothing", "restart"])
@every_kind
def test_a_shared_system_prompt_is_read_once(serve, new_talk, between):
    server, system = serve(), new_talk(99).digits(900)
    new_talk(0, system).say(server)
    if between == "restart":
        server.stop()
        server = serve()
    for seed in (1, 2, 3):
        talk = new_talk(seed, system)
        assert talk.say(server).reused >= talk.count(chatml(talk.messages[:1]))


@every_kind
def test_clients_that_start_together_share_their_system_prompt_too(serve, new_talk):
    server, system = serve(), new_talk(99).digits(3000)
    talks = [new_talk(seed, system) for seed in range(4)]
    with ThreadPoolExecutor(len(talks)) as clients:
        turns = list(clients.map(lambda talk: talk.say(server), talks))
    shared = talks[0].count(chatml(talks[0].messages[:1]))
    assert sum(turn.reused for turn in turns) >= 3 * shared


@pytest.mark.parametrize("settings", [{}, {"memory.cache": 0}], ids=["resident", "disk"])
def test_a_client_that_keeps_hanging_up_gets_there(serve, talk, pages, settings):
    server = serve(settings)
    messages = [{"role": "user", "content": talk.digits(12000)}]
    total, kept = talk.count(chatml(messages) + HEADER), 0
    body = {"messages": messages, "max_tokens": 1000, "ignore_eos": True}

    def has_got_on():
        ends = [blob.end for blob in list_blobs(pages, "page")]
        return max(ends, default=0) > kept + 1000 or re.search(ended, server.log())

    for number in itertools.count(1):
        ended = rf"request {number}: prompt.*reused (\d+).*, read (\d+)"
        with contextlib.closing(server.begin("POST", "/v1/chat/completions", body)):
            server.wait_until(has_got_on)
        reused, read = map(int, server.wait_for_log(ended).groups())
        assert reused == kept and read > 0
        kept += read
        if kept == total:
            break
    assert number > 1
    assert talk.ask(server, messages).read <= talk.count(HEADER)


@pytest.mark.parametrize("render", ["append", "template"])
def test_a_template_that_rewrites_turns(serve, talk, tmp_path, render):
    (tmp_path / "chat.jinja").write_text(REWRITING_TEMPLATE)
    settings = {"model.template": str(tmp_path / "chat.jinja"), "history.render": render}
    server, header = serve(settings), HEADER + "<think></think>"
    talk.say(server, 300)
    for number in range(1, 5):
        if number == 3:
            server.stop()
            server = serve(settings)
        before, turn = talk.last, talk.say(server, 100)
        prompt = server.post("/apply-template", messages=turn.messages)["prompt"]
        if render == "append":
            assert prompt == chatml(turn.messages).replace(HEADER, header) + header
            assert turn.reused >= before.prompt_tokens + before.reply_tokens - 1
            assert (turn.reason, turn.replayed) == (None, number * before.reply_tokens)
        else:
            assert (prompt, turn.replayed) == (chatml(turn.messages) + header, 0)
            assert turn.reused >= before.prompt_tokens - talk.count(header)


def test_changed_tools_are_named_in_the_reply_the_log_and_health(serve, talk, tmp_path):
    template = tmp_path / "chat.jinja"
    template.write_text("{{ tools | tojson }}" + REWRITING_TEMPLATE)
    server = serve({"model.template": str(template), "history.render": "template"})
    for name in ("read", "write"):
        turn = talk.say(server, 300, tools=[{"type": "function", "function": {"name": name}}])
    assert turn.reason == "tools_changed"
    server.wait_for_log("request 2: .*tools_changed")
    misses = server.health()["cache"]["recent_misses"]
    assert [miss["reason"] for miss in misses] == ["tools_changed", "new_conversation"]
    assert misses[0]["detail"] == turn.detail


@pytest.mark.parametrize("field", ["cache", "cache_prompt"])
def test_a_request_can_ask_not_to_be_cached(serve, talk, pages, field):
    server, private = serve({"cache.persist_every": "0s"}), {field: False}
    for _ in range(2):
        raw = server.post("/v1/completions", prompt=[7] * 600, **private)["reprise"]
        turn = talk.say(server, 600, **private)
        assert (raw["reused"], raw["warnings"]) == (0, [])
        assert (turn.reused, turn.replayed, turn.warnings) == (0, 0, [])
    assert server.health()["cache"]["resident"]["tokens"] == 0
    server.stop()
    assert list_blobs(pages) == []

    server = serve()
    kept = talk.say(server)
    assert talk.say(server, **private).reused >= kept.prompt_tokens
