"""Several models behind one port: their names and settings, their turns, and their failures."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import tiny_models
from support.doctor import doctor, found, on_a_card
from support.gate import Gate
from support.scripted import Script
from support.server import Server, run, set_flags

CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}
# Each model has a margin of 64 MiB, so two tiny ones do not fit.
ROOM_FOR_ONE = {"memory.limit": "160M"}
ROOM_FOR_TWO = {"memory.limit": "250M"}


def tables(path, names="ab"):
    return {f"models.{name}.source": str(path) for name in names}


def models(server):
    return {it["id"]: it for it in server.health()["models"]}


def loaded(server):
    return "".join(name for name, it in models(server).items() if it["state"] == "loaded")


def ask(server, name):
    return server.post(CHAT, model=name, **HELLO)


def refusal(server, body, path=CHAT):
    reply = server.request("POST", path, body)
    return reply.status, reply.json()["error"]["message"]


@pytest.fixture(scope="module")
def named(tiny_model, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("named")
    (scratch / "models.toml").write_text(f"""
        [model]
        context = 256

        [models.small]
        source = "{tiny_model}"
        aliases = ["claude-*haiku*", "gpt-[4]"]

        [models."big 3.5"]
        source = "{tiny_model}"
        aliases = "claude-*"
        context = 400
        drafter = "off"
    """)
    with Server(None, scratch, environment={"REPRISE_PROFILE": "./models.toml"}) as server:
        assert loaded(server) == ""
        yield server


def test_the_list_has_all_models_as_they_were_written(named):
    listed = named.client.models.list().data
    assert [(it.id, it.context_length) for it in listed] == [("small", 256), ("big 3.5", 400)]
    assert named.client.models.retrieve("claude-x").id == "big 3.5"


@pytest.mark.parametrize(
    ("asked", "served"),
    [("small", "small"), ("big 3.5", "big 3.5"), ("claude-opus-4", "big 3.5")]
    + [("claude-3-haiku", "small"), ("gpt-[4]", "small")],
)
def test_a_name_or_an_alias_picks_the_model_in_every_protocol(named, asked, served):
    for path, body in {
        CHAT: HELLO,
        "/v1/messages": HELLO,
        "/v1/completions": {"prompt": "Hi", "max_tokens": 2},
        "/v1/responses": {"input": "Hi", "max_output_tokens": 2},
    }.items():
        reply = named.post(path, **body, model=asked)
        assert (reply["model"], reply["reprise"]["warnings"]) == (served, [])
    assert named.health()["model"] == served


def test_an_unknown_or_missing_name_is_refused_with_the_list(named):
    for name in ("gpt-4", "Small", "", "claude", "x" * 100_000, "small\0"):
        for path in (CHAT, "/v1/messages", "/tokenize"):
            status, message = refusal(named, HELLO | {"model": name}, path)
            assert status == 404 and message.endswith('use one of "small", "big 3.5"')
    for body in (HELLO, HELLO | {"model": 1}, b"{"):
        status, message = refusal(named, body)
        assert status == 400 and '"model" names one' in message
    assert named.request("GET", "/health?model=x").status == 404


def test_health_and_metrics_tell_the_models_apart(named):
    for name in ("big 3.5", "small"):
        ask(named, name)
    health = named.request("GET", "/health?model=big+3%2E5").json()
    assert (health["model"], health["context"]) == ("big 3.5", 400)
    account = health["memory"]["accounts"][0]
    assert account["total"] <= account["limit"]
    assert {it.get("model") for it in account["parts"]} == {None, "small", "big 3.5"}
    lines = named.request("GET", "/metrics").body.decode().splitlines()
    assert 'reprise_context_tokens{model="big 3.5"} 400' in lines
    series = [it if it.startswith("#") else it.rsplit(" ", 1)[0] for it in lines]
    assert len(series) == len(set(series))


def test_a_response_can_be_continued_on_another_model_after_a_swap(start, tiny_model):
    server = start(tables(tiny_model) | ROOM_FOR_ONE, None)
    first = server.client.responses.create(model="a", input="Hello", max_output_tokens=2)
    second = server.client.responses.create(
        model="b", input="Again", previous_response_id=first.id, max_output_tokens=2
    )
    assert loaded(server) == "b" and second.usage.input_tokens > first.usage.total_tokens


def test_models_on_the_command_line_go_by_their_files(tiny_model, tmp_path):
    other = tiny_models.write_gguf(tmp_path / "other.gguf", "qwen35", context=256)
    with Server([tiny_model, other], tmp_path) as server:
        assert [ask(server, it)["model"] for it in models(server)] == ["tiny", "other.gguf"]
        assert loaded(server) == "tinyother.gguf"
        report = doctor(tmp_path, "--url", server.url)
        assert found(report, "failure") == {}
        assert found(report, "ok")["trial"].count("a second turn reused") == 2


def test_the_idle_model_that_was_used_least_recently_makes_way(start, tiny_model):
    server = start(tables(tiny_model, "abc") | ROOM_FOR_TWO, None)
    for name, then in zip("abacbb", ["a", "ab", "ab", "ac", "bc", "bc"], strict=True):
        ask(server, name)
        assert loaded(server) == then


def test_automatic_contexts_shrink_so_that_models_stay_together(start, tmp_path):
    model = tiny_models.write_folder(tmp_path / "long", context=1 << 22)
    server = start(tables(model) | {"memory.limit": "600M"}, None)
    contexts = [it["context"] for it in models(server).values()]
    for name in "abab":
        ask(server, name)
    assert [(it["loads"], it["context"]) for it in models(server).values()] == [
        (1, it) for it in contexts
    ]
    assert min(contexts) >= 65536 and "so that other models fit beside it" in server.log()


def test_models_share_a_card(start, tmp_path):
    model = tiny_models.write_folder(tmp_path / "long", context=65536)
    card = on_a_card("48M", threads=2) | {"model.context": 65536}  # That takes 16 MiB.
    server = start(tables(model, "abc") | card, None)
    for name in "abcabc":
        ask(server, name)
        assert all(it["total"] <= it["limit"] for it in server.health()["memory"]["accounts"])
    assert len(loaded(server)) == 2


def test_each_model_has_its_own_draft_model(start, tiny_model):
    drafts = {"use.drafter": "model", "plugin.model.source": str(tiny_model)}
    server = start(tables(tiny_model, "abc") | drafts | ROOM_FOR_TWO, None)
    greedy = HELLO | {"max_tokens": 12, "temperature": 0}
    assert len({str(server.post(CHAT, model=it, **greedy)["choices"]) for it in "abcabc"}) == 1
    assert len(loaded(server)) == 2


@pytest.fixture
def scripted(start, tmp_path):
    script = Script(tmp_path / "script")
    settings = tables(script.write_model(context=1024)) | script.settings | ROOM_FOR_ONE
    return script, start(settings | {"server.heartbeat": "20ms", "server.queue": 4}, None)


def test_waiting_requests_are_served_together_and_hear_heartbeats(scripted):
    script, server = scripted
    with ThreadPoolExecutor(8) as clients:
        with script.stalled():
            replies = [clients.submit(ask, server, "a")]
            server.wait_until(script.is_stalled)
            stream = server.begin("POST", CHAT, HELLO | {"model": "b", "stream": True})
            events = stream.getresponse()
            assert events.readline() == b": heartbeat\n"
            replies += [clients.submit(ask, server, "b") for _ in range(7)]
            server.wait_until(lambda: models(server)["b"]["waiting"] == 8)
            status, message = refusal(server, HELLO | {"model": "b"})
            assert status == 429 and "server.queue" in message and loaded(server) == "a"
        assert [it.result()["model"] for it in replies] == ["a"] + ["b"] * 7
    assert events.read().endswith(b"data: [DONE]\n\n")
    assert [it["loads"] for it in models(server).values()] == [1, 1]


def test_a_model_that_is_never_idle_starves_no_other(scripted):
    script, server = scripted
    script.pace(5)
    done = threading.Event()

    def keep_busy():
        while not done.is_set():
            ask(server, "a")

    with ThreadPoolExecutor(3) as clients:
        busy = [clients.submit(keep_busy) for _ in range(3)]
        try:
            server.wait_until(lambda: models(server)["a"]["active"] > 1)
            assert ask(server, "b")["model"] == "b"
        finally:
            done.set()
        for client in busy:
            client.result()


def test_a_client_that_leaves_causes_no_swap(scripted):
    script, server = scripted
    with ThreadPoolExecutor(1) as clients:
        with script.stalled():
            reply = clients.submit(ask, server, "a")
            server.wait_until(script.is_stalled)
            leaving = server.begin("POST", CHAT, HELLO | {"model": "b"})
            server.wait_until(lambda: models(server)["b"]["waiting"] == 1)
            leaving.close()
            server.wait_until(lambda: models(server)["b"]["waiting"] == 0)
        reply.result()
    ask(server, "a")
    assert [it["loads"] for it in models(server).values()] == [1, 0]


def test_a_stop_during_a_swap_answers_those_that_wait(start, tiny_model, tmp_path):
    gate = Gate(tmp_path / "gate")
    server = start(tables(tiny_model) | gate.in_tier | {"use.backend": "cpu"} | ROOM_FOR_ONE, None)
    ask(server, "a")
    with gate.closed():
        waiting = server.begin("POST", CHAT, HELLO | {"model": "b"})
        server.wait_until(lambda: models(server)["a"]["state"] == "unloading")
        server.process.terminate()
        assert json.load(waiting.getresponse())["error"]["code"] == "shutting_down"
    server.process.wait(60)


def test_a_model_that_fails_harms_no_other_and_can_be_mended(start, tiny_model, tmp_path):
    late, cut = tmp_path / "late.gguf", tiny_models.write_gguf(tmp_path / "cut.gguf", context=256)
    whole = cut.read_bytes()
    sources = tables(tiny_model, "a") | tables(late, "b") | tables(cut, "c")
    huge = tables(tiny_model, "d") | {"models.d.context": 1 << 24}
    server = start(sources | huge | ROOM_FOR_ONE, None)
    assert [it["state"] == "failed" for it in models(server).values()] == [False, True, False, True]
    ask(server, "a")
    cut.write_bytes(whole[: len(whole) // 2])
    for name, cause in {"b": "late.gguf", "c": "cut.gguf", "d": "does not fit"}.items():
        status, message = refusal(server, HELLO | {"model": name})
        assert status == 500 and cause in message and cause in models(server)[name]["error"]
        assert loaded(server) == "a"
    assert "does not fit" in found(doctor(tmp_path, "--url", server.url), "failure")["model"]

    for name, path in {"b": late, "c": cut}.items():
        path.write_bytes(whole)
        assert ask(server, name)["model"] == loaded(server) == name
        assert models(server)[name]["error"] is None


@pytest.mark.parametrize(
    ("profile", "told"),
    [
        ('[models.a]\nsorce = "x"', "the nearest is models.a.source"),
        ('[models.a]\nsource = "x"\nport = 1', 'unknown key "models.a.port"'),
        ("[models.a]\ncontext = 512", "models.a has no source"),
        ('[models.a]\nsource = "x"\nweights = "q3"', ":3: models.a.weights"),
        ('[models.a]\nsource = "x"\nkv = "q3"', ":3: use.kv: no kv"),
        ('[models.qwen3.5]\nsource = "x"', "a name that has a dot in quotes"),
        ('[models]\nsource = "x"', "write [models.NAME]"),
        ('[[models]]\nsource = "x"', "write [models.NAME]"),
        ('[models.a]\nsource = "x"\n[models.b]\nsource = "x"\naliases = "a"', "both answer to"),
        ('[models.a]\nsource = "x"\n[models.b]\nsource = "y"', ". Nor b: "),
    ],
)
def test_a_wrong_table_stops_the_start(tmp_path, profile, told):
    (tmp_path / "p.toml").write_text(profile)
    result = run(tmp_path, "serve", "--port=0", "--profile=p.toml")
    assert result.returncode == 1 and told in result.stderr


def test_a_table_overrides_profiles_and_gives_way_to_the_command_line(tmp_path):
    (tmp_path / "p.toml").write_text(
        '[models.a]\nsource = "x"\ncontext = 100\n[model]\ncontext = 200\n[models.b]\nsource = "y"'
    )

    def context(*arguments):
        shown = run(tmp_path, "config", "--json", "--profile=p.toml", *arguments).stdout
        return json.loads(shown)["model.context"]["value"]

    assert [context("a"), context("b"), context("elsewhere")] == [100, 200, 200]
    assert context("a", "--set=model.context=300") == 300
    assert context("a", "--set=models.a.context=400", "--set=model.context=300") == 400


def test_other_commands_take_a_table_by_name(tiny_model, tmp_path):
    flags = set_flags(tables(tiny_model))
    assert "name one of a, b" in run(tmp_path, "chat", *flags).stderr
    assert run(tmp_path, "chat", "b", "--max-tokens=2", *flags, stdin="Hi\n").returncode == 0
    assert "two models are named" in run(tmp_path, "serve", "--port=0", *[tiny_model] * 2).stderr
    report = doctor(tmp_path, settings=tables(tiny_model) | tables("absent", "c"))
    assert "absent" in found(report, "failure")["model"]
    assert found(report, "ok")["template"].count("it renders") == 2
