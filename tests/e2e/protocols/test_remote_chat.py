"""`reprise chat --url`, and the editing of lines, which shows in what the server gets."""

import signal

import pytest

from support.listing_server import entry, listing_server
from support.server import PATIENCE, run
from support.terminal import CTRL_C, CTRL_D, Terminal

UP, LEFT, HOME, DELETE, BACKSPACE = "\x1b[A", "\x1b[D", "\x01", "\x1b[3~", "\x7f"
PROMPT = "\n> "


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


@pytest.fixture
def other():
    with listing_server(entry("vectors", "embedding"), entry("a"), entry("b")) as server:
        yield server


def send(terminal, other, keys):
    """The message that the keys and Enter make."""
    terminal.expect(PROMPT)
    terminal.type(keys + "\r")
    terminal.expect("\nHi\r")
    return other.requests[-1]["messages"][-1]["content"]


def test_a_chat_through_a_server_is_the_chat_without_one(start, real_model, tmp_path):
    server = start({"server.api_key": "sesame"}, real_model)
    flags = ["--temperature=0.7", "--seed=3", "--max-tokens=8", "--system=Be brief."]
    lines = "What is the capital of France?\nAnd of Italy?\n/clear\nName a fruit."
    there = run(tmp_path, "chat", "--url", server.url, "--api-key=sesame", *flags, stdin=lines)
    here = run(tmp_path, "chat", real_model, *flags, stdin=lines)
    assert (there.returncode, there.stdout) == (0, here.stdout) and "Paris" in here.stdout
    assert there.stderr.splitlines()[:2] == here.stderr.splitlines()[-3:-1]
    assert "give it with --api-key" in run(tmp_path, "chat", "--url", server.url).stderr


def test_reasoning_is_shown_and_an_error_ends_a_piped_chat(server, script, tmp_path):
    script.say("<think>\nHm.\n</think>\n\nYes\x1b.")
    result = run(tmp_path, "chat", "--url", server.url, stdin="Well?\n" + "7" * 20000 + "\nAnd?\n")
    assert (result.returncode, result.stdout) == (1, "<think>\nHm.\n</think>\n\nYes\\x1b.\n")
    assert "too long" in result.stderr.splitlines()[-1]


def test_model_is_the_name_on_the_server(other, tmp_path):
    for words in ([], ["b"], ["-m", "b"]):
        assert run(tmp_path, "chat", *words, "--url", other.url, stdin="?").stdout == "Hi\n"
    assert [request["model"] for request in other.requests] == ["a", "b", "b"]
    assert 'no model "c"; use a, b' in run(tmp_path, "chat", "c", "--url", other.url).stderr
    assert "excludes" in run(tmp_path, "chat", "-c", 99, "--url", other.url).stderr


def test_ctrl_c_stops_a_reply_on_the_server_too(start_scripted, tmp_path):
    server, script = start_scripted()
    script.say("Once upon a time. " * 800)
    script.pace(20)
    with Terminal(tmp_path, "chat", "--url", server.url) as terminal:
        terminal.expect(PROMPT)
        terminal.type("A story\r")
        terminal.expect("upon")
        terminal.type(CTRL_C)
        terminal.expect("[stopped]")
        server.wait_until(lambda: server.health()["requests"]["cancelled"] == 1)
        script.say("The end.")
        terminal.type("Go on\r")
        terminal.expect("The end.")


def test_a_line_can_be_edited_in_any_script(other, tmp_path):
    with Terminal(tmp_path, "chat", "--url", other.url) as terminal:
        assert send(terminal, other, f"Züriich 東京{BACKSPACE}{LEFT * 5}{DELETE}") == "Zürich 東"
        assert send(terminal, other, f"two{HOME}one\x1b\r") == "one\ntwo"
        terminal.expect(PROMPT)
        terminal.type("dropped" + CTRL_C)
        assert send(terminal, other, "kept") == "kept"


@pytest.mark.parametrize("line_end", ["\r", "\n", "\r\n"])
def test_what_is_pasted_is_one_message(other, line_end, tmp_path):
    text = "/exit\n\n\tnaïve = 1\n" + "".join(f"line {n}\n" for n in range(2000))
    with Terminal(tmp_path, "chat", "--url", other.url) as terminal:
        terminal.expect("\x1b[?2004h")
        assert send(terminal, other, pasted(text.replace("\n", line_end)) + "Why?") == text + "Why?"
        assert send(terminal, other, UP) == text + "Why?"
    assert len(other.requests) == 2


def test_history_outlasts_a_chat_and_is_private(other, tmp_path):
    command = [tmp_path, "chat", "--url", other.url]
    with Terminal(*command) as first, Terminal(*command) as second:
        send(second, other, "zero")
        send(first, other, pasted("é\r\\n"))
        send(second, other, "two")
    with Terminal(*command, "--no-history") as terminal:
        assert send(terminal, other, UP + "secret") == "secret"
    with Terminal(*command) as terminal:
        assert send(terminal, other, UP * 2) == "é\n\\n"
    file = tmp_path / ".local/state/reprise/chat-history"
    assert file.stat().st_mode & 0o777 == 0o600 and b"secret" not in file.read_bytes()


@pytest.mark.parametrize("how", [CTRL_D, "/exit\r", signal.SIGTERM])
def test_the_terminal_is_left_as_it_was_found(other, how, tmp_path):
    with Terminal(tmp_path, "chat", "--url", other.url) as terminal:
        terminal.expect(PROMPT)
        assert not terminal.echoes()
        (terminal.type if isinstance(how, str) else terminal.process.send_signal)(how)
        terminal.expect("\x1b[?2004l")
        assert terminal.process.wait(PATIENCE) == 0 and terminal.echoes()
