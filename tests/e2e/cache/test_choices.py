"""With `n` the prompt is read once, and each choice is a branch that the next turn can take."""

import os

import pytest

from support import tiny_models
from support.model_kinds import every_kind
from support.pictures import encodings, noise, saved, showing
from support.talk import HEADER, chatml

# Letters merge, so an echo of them is warm only through the record of its own tokens.
LETTERS = {ord(letter): 100 for letter in "aehtw"}
kinds = every_kind if os.environ.get("REPRISE_TEST_FULL") else lambda test: test


def ask(server, messages, n, **fields):
    usual = {"max_tokens": 12, "seed": 1, "logit_bias": LETTERS, "logprobs": True}
    return server.client.chat.completions.create(
        model="tiny", messages=messages, n=n, extra_body=usual | fields
    )


def check_read_once(reply, talk, n, exact=True):
    """A later choice reads what a regeneration does: one token, or else the reply's header."""
    report = reply.reprise
    again = report["reused"] + report["read"] - reply.usage.prompt_tokens
    assert n - 1 <= again <= (n - 1) * (1 if exact else talk.count(HEADER)), report
    assert report["warnings"] == []


def follow(talk, server, messages, choice):
    """Sends the choice back, and checks that only what follows it is read."""
    question = {"role": "user", "content": talk.digits(20)}
    messages = [*messages, {"role": "assistant", "content": choice.message.content}, question]
    reply = ask(server, messages, 1)
    unread = choice.finish_reason == "length"  # The model has not seen the last token that it drew.
    new = unread + talk.count("<|im_end|>\n" + chatml([question]) + HEADER)
    assert (reply.reprise["read"], reply.reprise["miss"]) == (new, None)


@kinds
@pytest.mark.parametrize("tiers", [["disk"], []], ids=["disk", "no tiers"])
def test_the_prompt_is_read_once_and_every_choice_is_warm(serve, cold, talk, architecture, tiers):
    server = serve({"server.slots": 2, "server.queue": 0, "use.tiers": tiers})
    messages = [{"role": "user", "content": talk.digits(300)}]
    alone = ask(cold, messages, 1, cache=False)
    reply = ask(server, messages, 5)
    assert [choice.index for choice in reply.choices] == list(range(5))
    assert reply.choices[0] == alone.choices[0]
    assert len({choice.message.content for choice in reply.choices}) == 5
    assert reply.choices == ask(cold, messages, 5, cache=False).choices
    usage = reply.usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (alone.usage.prompt_tokens, 5 * 12)
    assert usage.prompt_tokens_details.cached_tokens == 0
    assert reply.reprise["miss"]["reason"] == "new_conversation"
    check_read_once(reply, talk, 5, architecture == "llama")
    for choice in reply.choices:
        follow(talk, server, messages, choice)


def test_a_conversation_that_takes_any_choice_stays_warm_through_a_restart(serve, talk, is_hybrid):
    messages = [{"role": "user", "content": talk.digits(150)}]
    for picks in ([2, 0, 3], [1, 2]):
        server = serve()
        for pick in picks:
            reply = ask(server, messages, 4)
            check_read_once(reply, talk, 4, not is_hybrid)
            if len(messages) > 1:
                new = 1 + talk.count("<|im_end|>\n" + chatml(messages[-1:]) + HEADER)
                assert reply.usage.prompt_tokens - reply.reprise["reused"] == new
                assert reply.reprise["miss"] is None
            messages.append({"role": "assistant", "content": reply.choices[pick].message.content})
            messages.append({"role": "user", "content": talk.digits(20)})
        assert server.stop() == 0


def test_a_choice_that_is_the_start_of_another_is_warm_too(serve, talk):
    server = serve({"use.tiers": []})
    messages = [{"role": "user", "content": talk.digits(100)}]
    sevens = {ord("7"): 100, tiny_models.TOKEN_IDS["<|im_end|>"]: 100}
    fields = {"logit_bias": sevens, "temperature": 2, "max_tokens": 100}
    choices = {it.message.content: it for it in ask(server, messages, 24, **fields).choices}
    choices.pop("", None)
    assert len(choices) >= 3
    for text in sorted(choices):  # A turn that goes on from one replaces those that begin it.
        follow(talk, server, messages, choices[text])


def test_raw_prompts_are_read_once_however_short_and_also_if_they_are_scored(serve, talk):
    server = serve({"use.tiers": []})
    for fields in ({}, {"echo": True, "logprobs": 1}):
        prompts = [
            mark + talk.digits(length)
            for mark, length in zip("XY" if fields else "VW", (9, 199), strict=True)
        ]
        reply = server.post("/v1/completions", prompt=prompts, n=6, max_tokens=2, **fields)
        assert reply["usage"]["prompt_tokens"] == 210
        assert (reply["reprise"]["reused"], reply["reprise"]["read"]) == (0, 210 + 2 * 5)


def test_choices_that_may_not_be_cached_each_read_the_prompt_and_say_so(cold, talk):
    reply = ask(cold, [{"role": "user", "content": talk.digits(50)}], 3, cache=False)
    assert reply.reprise["read"] == 3 * reply.usage.prompt_tokens
    assert reply.reprise["miss"]["reason"] == "not_cached"


@pytest.mark.parametrize("architecture", ["qwen35"], indirect=True, scope="session")
def test_a_picture_is_encoded_and_read_once(serve, write_model, tmp_path, talk):
    server = serve(model=write_model(tmp_path / "tiny", vision=True))
    messages = [showing(saved(noise(0)))]
    reply = ask(server, messages, 5)
    check_read_once(reply, talk, 5, exact=False)
    follow(talk, server, messages, reply.choices[4])
    assert encodings(server) == 1
    assert reply.choices == ask(server, messages, 5).choices
    assert reply.choices[0] == ask(server, messages, 1).choices[0]
