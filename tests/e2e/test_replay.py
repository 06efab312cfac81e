"""`reprise replay`, against our own server and a mock of others."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import command
from support.command import refuse, succeed
from support.conversations import call, result, say, tool

READ = call("call00001", "read", {"path": "rain"})
MESSAGES = [
    say("system", "The assistant answers the user."),
    say("user", "What is the weather in Zürich?"),
    say("assistant", None, tool_calls=[READ]),
    result(READ, "It is raining."),
    say("assistant", [{"type": "text", "text": "It rains."}], reasoning_content="So. "),
    say("user", "Will it stop?"),
    say("assistant", "The rain will not stop."),
]
TOOLS = [tool("read", "Reads.", path={"type": "string"})]
USAGE = {"prompt_tokens": 100, "completion_tokens": 1000}


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "conversation.json"
    path.write_text(json.dumps({"messages": MESSAGES, "tools": TOOLS}))
    return path


def replay(*arguments):
    return json.loads(succeed("replay", *arguments, "--json").stdout)


def events(*items):
    return "".join(f": ping\r\n\r\ndata:{json.dumps(item)}\r\n\r\n" for item in items)


def stream(last):
    deltas = [{"delta": {"role": "assistant", "content": ""}}, {"delta": {"content": "Hi"}}]
    choices = [*deltas, {"delta": {}, "finish_reason": "length"}]
    chunks = [{"choices": [choice], "usage": None} for choice in choices]
    return events(*chunks, {"choices": [], **last}) + "data: [DONE]"


class Other(BaseHTTPRequestHandler):
    """Has no /tokenize. Gives its `answers` to chat requests, and repeats the last."""

    def log_message(self, *arguments):
        pass

    def answer(self, status, text):
        self.send_response(status)
        self.end_headers()
        for place in range(0, len(text), 7):
            self.wfile.write(text[place : place + 7].encode())

    def do_GET(self):
        self.answer(*self.server.models)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/chat/completions":
            return self.answer(404, "Not found")
        self.server.requests.append(body)
        return self.answer(*self.server.answers[: len(self.server.requests)][-1])


@pytest.fixture
def other():
    with ThreadingHTTPServer(("127.0.0.1", 0), Other) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.models = (200, json.dumps({"data": [{"id": "theirs"}]}))
        server.answers, server.requests = [(200, stream({}))], []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_our_server_reads_each_message_once(start, file):
    server = start({"server.api_key": "secret", "model.context": 2048})
    assert "401" in (line := refuse("replay", file, "--url", server.url)) and "--api-key" in line
    played = replay(file, "--url", f"{server.url}/v1/", "--api-key", "secret")
    first, second, third = turns = played["turns"]
    assert played["notes"] == []
    assert first["reused"] == 0 and first["reprise"]["miss"]["reason"] == "new_conversation"
    assert second["reused"] >= first["prompt"] - 1 and third["reused"] >= second["prompt"] - 1
    for turn in turns:
        assert turn["reused"] + turn["read"] == turn["prompt"]
        assert turn["wrote"] == turn["asked"]
        assert 0 < turn["first_token_seconds"] <= turn["seconds"]
    body = {"content": MESSAGES[-1]["content"]}
    tokens = server.request("POST", "/tokenize", body, {"x-api-key": "secret"}).json()["tokens"]
    assert third["wrote"] == len(tokens)
    assert played["total"]["read"] == sum(turn["read"] for turn in turns)


@pytest.mark.parametrize("first", [{"id": "minilm", "kind": "embedding"}, {"id": "nomic-Embed"}])
def test_an_embedding_model_is_never_the_default(other, file, first):
    other.models = (200, json.dumps({"data": [first, {"id": "theirs"}]}))
    assert replay(file, "--url", other.url)["model"] == "theirs"


def test_each_request_ends_just_before_a_reply(other, file):
    notes = replay(file, "--url", other.url)["notes"]
    assert [request["messages"] for request in other.requests] == [MESSAGES[:n] for n in (2, 4, 6)]
    assert [request["max_tokens"] for request in other.requests] == [12, 4, 6]
    for request in other.requests:
        assert (request["model"], request["tools"]) == ("theirs", TOOLS)
        assert request["stream"] and request["ignore_eos"]
    assert "estimated" in notes[0] and "unknown" in notes[1]


@pytest.mark.parametrize(
    ("last", "row"),
    [
        ({"usage": USAGE | {"prompt_tokens_details": {"cached_tokens": 70}}}, "100 70 30 1000"),
        ({"timings": {"cache_n": 70, "prompt_n": 30, "predicted_n": 1000}}, "100 70 30 1000"),
        ({"usage": USAGE, "timings": {"prompt_n": 30}}, "100 70 30 1000"),
        ({"usage": USAGE, "reprise": {"reused": 1, "read": 99}}, "100 1 99 1000"),
        ({"usage": USAGE | {"prompt_tokens_details": None}}, "100 ? ? 1000"),
        ({"usage": {"prompt_tokens": "many"}, "timings": [], "reprise": {"read": -1}}, "? ? ? ?"),
    ],
)
def test_counts_come_from_what_the_server_says(other, file, last, row):
    other.answers = [(200, stream(last))]
    other.models = (404, "")
    output = succeed("replay", file, "--url", other.url, "--turns=1", "--model=mine").stdout
    _, turn, total = (" ".join(line.split()) for line in output.splitlines()[:3])
    assert turn.startswith(f"1 {row} ") and total.startswith(f"total {row} ")
    assert [request["model"] for request in other.requests] == ["mine"]


def test_short_replies_are_noted(other, file):
    other.answers = [(200, stream({"usage": USAGE | {"completion_tokens": 5}}))]
    assert "2 of 3 replies are shorter" in replay(file, "--url", other.url)["notes"][-1]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((400, '{"error": {"message": "too\\nlong"}}'), "answered 400 to /v1/chat/completions"),
        ((502, "<html>\x1b[2J"), "502"),
        ((302, ""), "check --url"),
        ((200, events({"error": "out of memory"})), "out of memory"),
        ((200, events({"choices": [{"delta": {"content": "Hi"}}]})), "no whole streamed reply"),
        ((200, '{"choices": []}'), "no whole streamed reply"),
        ((200, "data: {oops\n\n"), "JSON"),
    ],
)
def test_a_failed_turn_is_one_line_and_keeps_the_turns_before_it(other, file, answer, words):
    other.answers.append(answer)
    ended = command.finish(command.start("replay", file, "--url", other.url, "--json"))
    [line] = ended.stderr.splitlines()
    assert ended.returncode == 1 and line.startswith("reprise: turn 2: ") and line.isprintable()
    assert words in line
    assert len(json.loads(ended.stdout)["turns"]) == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "JSON"),
        ('{"messages": [', "JSON"),
        ("[" * 100_000, "nest"),
        ('{"requests": []}', "no list of messages"),
        ('{"messages": [{"role": "user"}, 7]}', "no role in message 1"),
        ('{"messages": [{"role": "user"}]}', "no reply"),
        ('{"messages": [], "tools": {}}', "tools"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_before_any_request(other, file, text, words):
    file.write_text(text)
    line = refuse("replay", file, "--url", other.url)
    assert file.name in line and words in line
    assert other.requests == []


def test_a_list_of_messages_with_a_byte_order_mark_plays(other, file):
    file.write_text(json.dumps(MESSAGES, ensure_ascii=False), encoding="utf-8-sig")
    assert len(replay(file, "--url", other.url)["turns"]) == 3
    assert other.requests[0]["messages"] == MESSAGES[:2] and "tools" not in other.requests[0]


def test_bad_arguments_are_refused(other, file):
    assert "--url" in refuse("replay", file)
    assert "absent.json" in refuse("replay", file.with_name("absent.json"), "--url", other.url)
    assert "--api-key" in refuse("replay", file, "--url", other.url, "--api-key", "a\r\nb")
    assert "check --url" in refuse("replay", file, "--url", file.as_uri())
    other.models = (200, '{"data": []}')
    assert "--model" in refuse("replay", file, "--url", other.url)
