"""What a policy's evictor hears from a server, and what `reprise check` finds in a faulty one."""

from collections import namedtuple

import pytest

from support.clients import Chat, opening, tool
from support.command import build_folder
from support.plugins import check
from support.scripted import Script
from support.tool_templates import FORMATS, call

MUTANT = build_folder() / "tests/plugins/policy_mutant/policy_mutant.so"
SERVING = "a full tier goes on serving conversations that grow and branch"
TURN, TOOL_CALL, LENGTH, CANCELLED, FAILED = range(5)

Event = namedtuple("Event", "what conversation turn owner key detail")


def check_mutant(scratch, fault, *arguments):
    return check(scratch, MUTANT, *arguments, settings={"plugin.policy_mutant.fault": fault})


def test_the_policy_without_a_fault_keeps_every_rule(tmp_path):
    found = check_mutant(tmp_path, "")
    assert found["passed"] and not found["skipped"]


@pytest.mark.parametrize(
    ("fault", "rule", "detail"),
    [
        ("ignores evictions", "a full tier", "no item that it holds"),
        ("ignores removals", "items are lost", "no item that it holds"),
        ("short keys", "a full tier", "no item that it holds"),
        ("shared state", "a state of its own", "no item that it holds"),
        ("needs parents", "after a restart", "no parent"),
        ("needs a conversation", "after a restart", "whose?"),
        ("needs an incoming item", "the tier shrinks", "for what?"),
        ("knows all kinds", "later releases", "what kind?"),
        ("knows all endings", "later releases", "how?"),
    ],
)
def test_each_fault_is_found(fault, rule, detail, tmp_path):
    broken = check_mutant(tmp_path, fault)["broken"]
    assert any(rule in name and detail in said for name, said in broken.items()), broken


def test_the_items_have_the_sizes_of_the_model(tiny_model, tmp_path):
    assert "pages of 16" in check_mutant(tmp_path, "only large items")["ok"][SERVING]
    broken = check_mutant(tmp_path, "only large items", f"--model={tiny_model}")["broken"]
    assert "no tier kept a page" in broken[SERVING] and "a window of 0" in broken[SERVING]


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path / "script")


@pytest.fixture
def serve(start, script):
    def serve(form="hermes", **more):
        settings = script.settings | {
            "plugins.path": [*script.settings["plugins.path"], str(MUTANT.parent)],
            "use.tiers": ["disk"],
            "use.policy": "policy_mutant",
            "plugin.policy_mutant.diary": str(script.folder / "diary"),
        }
        return start(settings | more, script.write_model(form=form))

    return serve


def heard(script, *kinds):
    lines = map(str.split, (script.folder / "diary").read_text().splitlines())
    return [Event(*it[:-1], int(it[-1])) for it in lines if it[0] in kinds]


@pytest.mark.parametrize("form", FORMATS)
def test_it_hears_why_each_reply_of_a_conversation_ended(form, serve, script):
    server = serve(form)
    script.on("Copy it", call("read", {"path": "a.txt"}, form))
    script.on("its text", "It is done.")
    client = Chat(server, [tool("read", path={"type": "string"})], opening())
    client.ask("Copy it", False)
    client.answer_calls("its text")
    client.ask(None, False)
    server.stop()

    first, second = heard(script, "ended")
    assert (first.detail, second.detail) == (TOOL_CALL, TURN)
    assert first.conversation == second.conversation != "0" and int(first.turn) < int(second.turn)
    pages = [it for it in heard(script, "inserted") if it.turn == first.turn and it.detail == 0]
    assert pages[-1].key == first.key and pages[-1].owner == first.owner == "default"
    hits = [it.key for it in heard(script, "hit") if it.turn == second.turn]
    assert hits[: len(pages)] == [it.key for it in pages]


def test_a_conversation_outlasts_an_edit_and_is_not_its_system_prompt(serve, script):
    server = serve()
    system = {"role": "system", "content": "Be brief. " * 100}

    def say(*texts, **more):
        roles = ["user", "assistant"] * 2
        messages = [{"role": role, "content": it} for role, it in zip(roles, texts, strict=False)]
        return server.request(
            "POST", "/v1/chat/completions", {"messages": [system, *messages]} | more
        )

    say("One")
    say("Two", max_tokens=1)
    say("One", "OK", "And then?")
    say("One", "OK", "But why?")
    script.pace(20)
    script.say("Long. " * 500)
    body = {"messages": [system, {"role": "user", "content": "Three"}], "stream": True}
    connection = server.begin("POST", "/v1/chat/completions", body)
    server.wait_until(lambda: b'"content":"L' in connection.sock.recv(4096))
    connection.close()
    server.wait_until(lambda: len(heard(script, "ended")) == 5)
    with script.failing():
        say("Four")
    server.stop()

    ends = heard(script, "ended")
    assert [it.detail for it in ends] == [TURN, LENGTH, TURN, TURN, CANCELLED, FAILED]
    names = [it.conversation for it in ends]
    assert [names.index(it) for it in names] == [0, 1, 0, 0, 4, 5]


def test_a_server_outlives_its_evictor_and_says_so(serve, script):
    server = serve(**{"plugin.policy_mutant.fault": "short keys", "plugin.disk.size": "32K"})
    for letter in "abcdef":
        server.post("/v1/completions", prompt=[ord(letter)] * 1500, max_tokens=1)
    server.wait_for_log("use.policy failed, so the disk tier now evicts by rank alone")
    reply = server.post("/v1/completions", prompt=[ord("f")] * 1501, max_tokens=1)
    assert reply["reprise"]["reused"] >= 1499 and reply["reprise"]["warnings"] == []
