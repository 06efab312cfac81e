"""`reprise chat`, through a pipe and through a terminal."""

import re

import pytest

from support import tiny_models
from support.server import PATIENCE, run
from support.terminal import CTRL_C, CTRL_D, Terminal

SUMMARY = r"\[reused (\d+), read (\d+), wrote (\d+)"


def prompt_lengths(result):
    return [int(reused) + int(read) for reused, read, _ in re.findall(SUMMARY, result.stderr)]


def test_piped_lines_are_one_conversation(real_model, tmp_path):
    lines = "What is the capital of France?\nAnd of Italy?"
    result = run(tmp_path, "chat", real_model, "--temperature=0", "--max-tokens=40", stdin=lines)
    assert result.returncode == 0
    assert re.search("Paris.*\n.*Rome", result.stdout, re.DOTALL)
    first, second = (list(map(int, counts)) for counts in re.findall(SUMMARY, result.stderr))
    assert second[0] == sum(first) - 1


def test_clear_keeps_the_system_prompt_and_exit_leaves(tiny_model, tmp_path):
    command = ["chat", tiny_model, "--max-tokens=5", "--seed=1"]
    lines = "\ufeffHello\r\n\r\nHello\n/clear\r\nHello\n/exit\nHello\n"
    result = run(tmp_path, *command, "--system=Be brief.", stdin=lines)
    first, second, cleared = prompt_lengths(result)
    assert first == cleared < second
    assert result.stdout.splitlines()[0] == result.stdout.splitlines()[-1]
    assert prompt_lengths(run(tmp_path, *command, stdin="Hello\n"))[0] < first


def test_control_characters_in_a_reply_are_shown_and_not_obeyed(tiny_model, tmp_path):
    command = ["chat", tiny_model, "--temperature=2", "--seed=1", "--max-tokens=400"]
    shown = run(tmp_path, *command, stdin="".join(f"{n}\n/clear\n" for n in range(30))).stdout
    assert r"\x1b" in shown and r"\x0d" in shown
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", shown)


def test_a_piped_message_that_is_too_long_fails_the_run(tiny_model, tmp_path):
    result = run(tmp_path, "chat", tiny_model, stdin="7" * 600 + "\nHello\n")
    assert (result.returncode, result.stdout) == (1, "")
    assert "prompt is too long" in result.stderr.splitlines()[-1]


@pytest.fixture
def terminal(real_model, tmp_path):
    with Terminal(tmp_path, "chat", real_model, "--temperature=0", "-c", 1024) as terminal:
        yield terminal


def test_in_a_terminal_nothing_but_leaving_ends_the_chat(terminal):
    terminal.expect("\n> ")
    terminal.type("Write a very long story about a dragon.\n")
    terminal.expect(" the ")
    terminal.type(CTRL_C)
    assert "request 1" not in terminal.expect("; stopped]")
    terminal.expect("\n> ")
    terminal.type(CTRL_C)
    terminal.expect("Ctrl-D leaves")
    terminal.type("7" * 2000 + "\n")
    terminal.expect("prompt is too long")
    terminal.type("/clear\nWhat is the capital of France?\n")
    terminal.expect("Paris")
    terminal.expect("\n> ")
    terminal.type(CTRL_D)
    assert terminal.process.wait(PATIENCE) == 0


def test_loading_shows_a_bar_on_a_terminal_and_leaves_none_behind(terminal):
    start = terminal.expect("Chatting with")
    shares = list(map(int, re.findall(r"loading weights \[[# ]+\] (\d+)%", start)))
    assert shares == sorted(shares) and shares[-1] == 100
    # Of each row, what follows the last erasure stays on the screen.
    rows = [row.rpartition("\r\x1b[K")[2] for row in start.split("\r\n")]
    assert any("loaded in" in row for row in rows) and not any("% of" in row for row in rows)


def test_a_model_with_no_template_is_refused(tmp_path):
    result = run(tmp_path, "chat", tiny_models.write_folder(tmp_path, chat_template=None))
    assert result.returncode == 1 and "model.template" in result.stderr.splitlines()[-1]
