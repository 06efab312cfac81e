"""Each key of [server.keys] has an owner, and owners are kept apart."""

import base64
import contextlib
import copy
import io
import itertools
import json
import random
import re
import time

import pytest
from PIL import Image

from support import tiny_models
from support.clients import CLIENTS, Chat, Messages, Responses, plain, tool
from support.doctor import doctor, found
from support.scripted import Script
from support.server import Server, run
from support.tool_templates import call, think

OWNERS = ("alice", "bob", "default")
KEYS = {f"server.keys.{owner}": f"secret-of-{owner}" for owner in OWNERS}
STEPS = 30


def headers(owner):
    return {"x-api-key": f"secret-of-{owner}"}


def health(server, owner):
    return server.request("GET", "/health", headers=headers(owner)).json()


def picture(protocol, shade):
    Image.new("RGB", (48, 40), (shade, 0, 0)).save(file := io.BytesIO(), "PNG")
    data = base64.b64encode(file.getvalue()).decode()
    url = f"data:image/png;base64,{data}"
    return {
        Chat: {"type": "image_url", "image_url": {"url": url}},
        Responses: {"type": "input_image", "image_url": url},
        Messages: {"type": "image", "source": {"type": "base64", "data": data}},
    }[protocol]


def without_ids(value):
    return re.sub(r"_[0-9a-f]{24}", "_ID", json.dumps(value))


def untimed(value):
    """Without the times in its `timings`, which no two runs share. The counts there stay."""
    if isinstance(value, dict):
        return {k: untimed(v) for k, v in value.items() if not k.endswith(("_ms", "_per_second"))}
    return [untimed(it) for it in value] if isinstance(value, list) else value


class World:
    """One owner's seeded requests on a server that restarts, and all that this owner sees.

    `others` are owners with salts. Around each of those requests they send near copies of it,
    which get the same answer with other reasoning.
    """

    def __init__(self, folder, seeing, seed, me, others):
        self.folder, self.me, self.others = folder, me, others
        self.mine, self.theirs = random.Random(seed), random.Random(-seed)
        self.script = None if seeing else Script(folder / "script")
        # So nothing depends on timing, and nothing is evicted.
        self.settings = KEYS | {"plugin.suffix.adaptive": False}
        self.settings |= {"memory.cache": "256M", "plugin.disk.size": "1G"}
        if self.script:
            self.settings |= self.script.settings
            self.model = self.script.write_model(self.mine.choice(["llama", "qwen35"]))
        else:
            self.settings |= {"plugin.cpu.threads": 1}
            self.model = tiny_models.write_folder(
                folder / "tiny", "qwen35", vision=True, context=4096
            )
        self.clients, self.stored, self.seen, self.listed = [], [], [], []

    def play(self):
        for _ in range(2):
            with Server(self.model, self.folder, self.settings) as self.server:
                for client in self.clients:
                    client.connect(self.server)
                for _ in range(STEPS // 2):
                    self.mine.choices([self.chat, self.respond, self.complete], [6, 2, 1])[0]()
                cache = health(self.server, self.me[0])["cache"]
                self.listed.append({key: untimed(cache[key]) for key in cache if "recent" in key})
        return self

    def digits(self, count):
        return "".join(self.mine.choices("0123456789", k=count))

    def post(self, who, path, body):
        owner, salt = who
        more = {"cache_salt": salt, "temperature": 0}
        reply = self.server.request("POST", path, body | more, headers(owner))
        return reply.status, untimed(reply.json())

    def say(self, reasoning, answer):
        if self.script:
            self.script.say(think(reasoning) + answer)

    def near_copy(self, body):
        text = json.dumps(body)
        runs = [it.start() for it in re.finditer(r'(?<=[" ])\d{12}', text)]
        kind = self.theirs.randrange(4)
        if kind == 0 and runs:
            at = self.theirs.choice(runs) + self.theirs.randrange(12)
            text = text[:at] + "x" + text[at + 1 :]
        if kind == 1:
            text = text.replace("The tool", "Another's tool")
        return json.loads(text)

    def intrude(self, path, body, answer):
        for _ in range(self.theirs.randrange(3) if self.others else 0):
            self.say(f"Another's thought {self.theirs.random()}", answer)
            self.post(self.theirs.choice(self.others), path, self.near_copy(body))

    @contextlib.contextmanager
    def among_others(self, path, body, answer="Fine."):
        body = copy.deepcopy(body)
        self.intrude(path, body, answer)
        self.say(self.digits(9), answer)
        yield
        self.intrude(path, body, answer)

    def some_client(self):
        if self.clients and self.mine.random() < 0.75:
            return self.mine.choice(self.clients)
        tools = [tool("f")] if self.script else []
        system = self.mine.choice(["1", "2"]) * 300
        client = self.mine.choice(CLIENTS)(self.server, tools, system, f"secret-of-{self.me[0]}")
        client.extra = {"cache_salt": self.me[1], "temperature": 0}
        self.clients.append(client)
        return client

    def alter(self, client):
        """As clients do: they add a tool, edit a question, or drop the reasoning."""
        kind = self.mine.randrange(8)
        if kind == 0 and self.script:
            client.tools = [*client.tools, tool(f"g{len(client.tools)}")]
        if kind == 1 and client.history:
            client.history[0] = {"role": "user", "content": self.digits(40)}
        if kind in (2, 3, 4):
            client.history = [it for it in client.history if it.get("type") != "reasoning"]
            for message in client.history:
                message.pop("reasoning_content", None)
                if isinstance(blocks := message.get("content"), list):
                    message["content"] = [it for it in blocks if it["type"] != "thinking"]

    def chat(self):
        client = self.some_client()
        if client.turns and client.turns[-1].calls:
            client.answer_calls(self.digits(150))
        elif not self.script and self.mine.random() < 0.5:
            client.add("user", [picture(type(client), self.mine.randrange(3))])
        else:
            client.add("user", self.digits(150))
        self.alter(client)
        most = 200 if self.script else 4
        answer = "So." + self.mine.choice(["", call("f", {"a": self.digits(3)})])
        body = plain(client.body(max_tokens=most))
        with self.among_others(client.path, body, answer):
            for path in client.previews:
                self.seen.append(self.post(self.me, path, body))
            turn = client.ask(stream=self.mine.random() < 0.5, max_tokens=most)
        self.seen.append((turn.said(), turn.prompt_tokens, turn.reply_tokens, untimed(turn.report)))

    def respond(self):
        body = {"input": [{"role": "user", "content": self.digits(150)}]}
        body["max_output_tokens"] = 200 if self.script else 4
        if self.stored and self.mine.random() < 0.8:
            earlier = self.mine.choice(self.stored[-2:])
            if earlier["output"] and self.mine.random() < 0.4:
                body["input"].insert(0, {"id": earlier["output"][-1]["id"]})
            else:
                body["previous_response_id"] = earlier["id"]
        with self.among_others(Responses.path, body):
            status, reply = self.post(self.me, Responses.path, body)
        if status == 200:
            self.stored.append(reply)
        self.seen.append(without_ids(reply | {"created_at": 0}))

    def complete(self):
        body = {"prompt": "3" * 200 + " " + self.digits(100), "max_tokens": 4}
        with self.among_others("/v1/completions", body):
            _, reply = self.post(self.me, "/v1/completions", body)
        self.seen.append([reply[key] for key in ("choices", "usage", "reprise")])


ALICE, BOB, DEFAULT = ("alice", None), ("bob", None), ("default", None)


@pytest.mark.parametrize(
    ("seed", "seeing", "me", "others"),
    [
        (1, False, ALICE, [BOB, DEFAULT, ("default", "alice")]),
        (2, False, DEFAULT, [ALICE, BOB]),
        (3, False, ("alice", "a"), [ALICE, ("alice", "b"), ("bob", "a")]),
        (4, False, DEFAULT, [("default", "a"), ("default", "default")]),
        (5, True, ALICE, [BOB, DEFAULT]),
        (6, True, ("default", "a"), [DEFAULT, ("default", "b")]),
    ],
)
def test_no_requests_of_others_change_what_an_owner_sees(tmp_path, seed, seeing, me, others):
    alone = World(tmp_path / "alone", seeing, seed, me, []).play()
    crowded = World(tmp_path / "crowded", seeing, seed, me, others).play()
    for expected, seen in zip(alone.seen, crowded.seen, strict=True):
        assert seen == expected
    assert "'source': 'disk'" in str(crowded.seen)
    # An owner's lists have all of its salts.
    if all(owner != me[0] for owner, _ in others):
        assert crowded.listed == alone.listed


def test_the_same_requests_under_the_owners_own_key_do_change_it(tmp_path):
    alone = World(tmp_path / "alone", False, 1, ALICE, []).play()
    crowded = World(tmp_path / "crowded", False, 1, ALICE, [ALICE]).play()
    assert sum(a != b for a, b in zip(alone.seen, crowded.seen, strict=True)) > 10


def test_a_picture_is_encoded_for_each_owner(start, tmp_path):
    model = tiny_models.write_folder(tmp_path / "tiny", "qwen35", vision=True, context=512)
    server = start(KEYS, model)
    for owner, question, encodings in [("alice", "1", 1), ("alice", "2", 1), ("bob", "1", 2)]:
        client = Chat(server, system=question, key=f"secret-of-{owner}")
        client.add("user", [picture(Chat, 0)])
        client.ask(max_tokens=1)
        assert server.log().count("encoded a picture") == encodings


def test_a_cache_that_was_stored_without_a_key_is_the_default_owners(tmp_path):
    script = Script(tmp_path / "script")
    model = script.write_model()
    script.say(think("Hm.") + "So.")
    with Server(model, tmp_path, script.settings) as server:
        client = Chat(server, system="1" * 600)
        last = client.ask("Hello")
    for settings, key in [
        ({"server.api_key": "one"}, "one"),
        ({"server.api_key": "two", "server.keys.bob": "secret-of-bob"}, "two"),
        (KEYS, "secret-of-default"),
    ]:
        with Server(model, tmp_path, script.settings | settings) as server:
            client.key = key
            client.connect(server)
            turn = client.ask("More")
            assert turn.cached_tokens >= last.prompt_tokens and turn.report["replayed"] > 0
            assert (turn.report["source"], turn.report["miss"]) == ("disk", None)
            last = turn


def test_pruning_an_owner_leaves_nothing_of_theirs_and_all_of_the_others(tmp_path):
    script = Script(tmp_path / "script")
    model = script.write_model("qwen35")
    settings = script.settings | KEYS

    def ask(server, owner, salt):
        messages = [{"role": "user", "content": f"The plan of {owner}. " * 30}]
        body = {
            "messages": messages,
            "tools": [{"type": "function", "function": {"name": owner}}],
            "cache_salt": salt,
        }
        return server.request("POST", Chat.path, body, headers(owner)).json()["reprise"]

    with Server(model, tmp_path, settings) as server:
        for owner, salt in itertools.product(OWNERS, ("", "salt")):
            script.say(f"I help {owner}.")
            ask(server, owner, salt)

    def stored():
        return b"".join(it.read_bytes() for it in tmp_path.glob("cache/reprise/pages/*.blob"))

    assert b"I help alice" in stored()
    assert run(tmp_path, "cache", "prune", "--owner", "alice").returncode == 0
    assert b"alice" not in stored() and b"I help bob" in stored()
    with Server(model, tmp_path, settings) as server:
        for owner, salt in itertools.product(OWNERS, ("", "salt")):
            assert (ask(server, owner, salt)["reused"] == 0) == (owner == "alice")


def test_the_list_of_the_cache_keeps_its_columns_under_a_long_name(tmp_path):
    script = Script(tmp_path / "script")
    keys = {
        "server.keys.al": "secret-of-al",
        "server.keys.the-build-farm": "secret-of-the-build-farm",
    }
    with Server(script.write_model("qwen35"), tmp_path, script.settings | keys) as server:
        for owner in ("al", "the-build-farm"):
            script.say("Hello.")
            body = {"messages": [{"role": "user", "content": "Hi"}]}
            assert server.request("POST", Chat.path, body, headers(owner)).status == 200
    table = run(tmp_path, "cache", "ls").stdout.splitlines()[1:4]
    assert "the-build-farm" in table[2] and len({row.rindex(" ") for row in table}) == 1


def refers_to(reply):
    return [
        {"previous_response_id": reply["id"], "input": "More"},
        {"input": [{"type": "item_reference", "id": reply["output"][0]["id"]}]},
    ]


def test_anothers_response_is_as_unknown_as_a_made_up_one(start_scripted):
    server, _ = start_scripted(KEYS)

    def respond(owner, body):
        reply = server.request("POST", Responses.path, body, headers(owner))
        return reply.status, without_ids(reply.json())

    real = server.request("POST", Responses.path, {"input": "Hi"}, headers("alice")).json()
    made_up = json.loads(re.sub(r"_[0-9a-f]{24}", "_" + "0" * 24, json.dumps(real)))
    for body, guess in zip(refers_to(real), refers_to(made_up), strict=True):
        unknown = respond("alice", guess)
        assert unknown[0] == 400 and respond("alice", body)[0] == 200
        assert respond("bob", body) == respond("default", body) == unknown
        assert respond("alice", body | {"cache_salt": "a"}) == unknown


def test_a_stored_response_expires(start_scripted):
    server, _ = start_scripted({"cache.max_age": "1s"})
    reply = server.post(Responses.path, input="Hi")
    time.sleep(1.1)
    for body in refers_to(reply):
        assert server.request("POST", Responses.path, body).status == 400


def test_health_lists_only_the_callers_requests(start_scripted):
    server, script = start_scripted(KEYS)
    Chat(server, key="secret-of-alice").ask("Hello")
    with script.stalled():
        body = {"prompt": "Hello", "max_tokens": 1}
        waiting = server.begin("POST", "/v1/completions", body, headers("alice"))
        server.wait_until(lambda: health(server, "alice")["requests"]["live"])
        for owner in OWNERS:
            seen = health(server, owner)
            lists = [seen["cache"][key] for key in ("recent_requests", "recent_misses")]
            assert seen["owner"] == owner
            assert {bool(it) for it in [*lists, seen["requests"]["live"]]} == {owner == "alice"}
    assert waiting.getresponse().status == 200
    waiting.close()


def test_a_request_has_one_owner_and_no_key_is_ever_shown(start_scripted):
    server, _ = start_scripted(KEYS | {"log.level": "debug"})

    def status(bearer, header, salt=None):
        sent = {"Authorization": f"Bearer secret-of-{bearer}"} | headers(header)
        reply = server.request("POST", "/v1/completions", {"prompt": "1", "cache_salt": salt}, sent)
        assert b"secret-of" not in reply.body
        return reply.status

    assert [status("alice", "alice"), status("alice", "eve"), status("eve", "bob")] == [200] * 3
    assert [status("alice", "bob"), status("eve", "eve")] == [401] * 2
    assert status("alice", "alice", salt=5) == 400
    assert server.request("GET", "/health").json() == {"status": "ok"}
    assert "secret-of" not in server.log()


def test_the_commands_work_with_owners(start, tiny_model, tmp_path):
    server = start(KEYS)
    flags = [f"--set={key}={value}" for key, value in KEYS.items()]
    for key in (["--api-key", "secret-of-bob"], flags):
        assert "trial" in found(doctor(tmp_path, "--url", server.url, *key), "ok")
    assert (
        "--api-key" in found(doctor(tmp_path, "--url", server.url, flags[0]), "failure")["server"]
    )
    assert not health(server, "alice")["cache"]["recent_requests"]
    remote = ["--url", server.url, "--api-key", "secret-of-alice"]
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ho"}]
    (tmp_path / "talk.json").write_text(json.dumps({"messages": messages}))
    assert run(tmp_path, "replay", "talk.json", *remote).returncode == 0
    assert health(server, "alice")["cache"]["recent_requests"]
    assert "secret-of-alice" in run(tmp_path, "launch", "claude", "--print", *remote).stdout
    chat = run(tmp_path, "chat", tiny_model, "--max-tokens=1", *flags, stdin="Hi\n")
    assert chat.returncode == 0, chat.stderr
    for form in ([], ["--json"]):
        shown = run(tmp_path, "config", *flags, *form).stdout
        assert "server.keys.alice" in shown and "secret-of" not in shown


def test_team_starts_only_with_owners(start, tiny_model, tmp_path):
    serve = ["serve", tiny_model, "--profile=team", "--host=127.0.0.1", "--port=0"]
    bare, shared = run(tmp_path, *serve), run(tmp_path, *serve, "--set=server.api_key=sesame")
    assert bare.returncode == shared.returncode == 1 and "[server.keys]" in bare.stderr
    assert "server.keys.default" in shared.stderr and "sesame" not in shared.stderr
    settings = json.loads(run(tmp_path, "config", "--profile=team", "--json").stdout)
    assert settings["cache.max_age"]["value"] == 30 * 86400
    variables = {"REPRISE_PROFILE": "team", "REPRISE_SERVER_KEYS_BOB": "secret-of-bob"}
    server = start({"server.host": "127.0.0.1"}, environment=variables)
    assert health(server, "bob")["owner"] == "bob"
