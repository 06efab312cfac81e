"""llama-server's flags, and what a wrong word is told."""

import json
import os
import random
import re
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from support.command import finish, refuse, start, succeed


def config(*arguments):
    result = succeed("config", "--json", *arguments)
    assert "has no effect" not in result.stderr
    return {key: setting["value"] for key, setting in json.loads(result.stdout).items()}


@pytest.mark.parametrize(
    ("words", "key", "value"),
    [
        ("-m /a.gguf", "model.source", ["/a.gguf"]),
        ("--model=/a.gguf", "model.source", ["/a.gguf"]),
        ("-hf acme/tiny:q8_0", "model.source", ["acme/tiny:q8_0"]),
        ("--hf-repo acme/tiny", "model.source", ["acme/tiny"]),
        ("-c 1 --ctx_size 4096", "model.context", 4096),
        ("--set model.context=99 -c 0", "model.context", "auto"),
        ("-t 3", "plugin.cpu.threads", 3),
        ("-t3", "plugin.cuda.threads", 3),
        ("--api-key sesame", "server.api_key", "(hidden)"),
    ],
)
def test_a_flag_sets_its_key(words, key, value):
    assert config(*words.split())[key] == value


@pytest.mark.skipif(sys.platform != "linux", reason="it asks for the affinity")
def test_threads_below_one_are_all_processors():
    for count in ("-1", "0"):
        assert config("--threads", count)["plugin.cpu.threads"] == len(os.sched_getaffinity(0))


def test_each_model_flag_adds_a_model(tiny_model, tmp_path):
    (tmp_path / "other").symlink_to(tiny_model)
    words = [tiny_model, "-m", tmp_path / "other", "--json"]
    assert [it["name"] for it in json.loads(succeed("pull", *words).stdout)] == ["tiny", "other"]


def test_a_server_starts_from_a_line_for_llama_server(tiny_model, tmp_path):
    words = ["-m", tiny_model, "-c", "256", "-t", "1", "--api-key", "sesame,simsim", "--port", "0"]
    environment = {"XDG_CACHE_HOME": tmp_path, "REPRISE_LOG_LEVEL": "debug"}
    server = start("serve", *words, "--set=use.backend=cpu", env=environment)
    try:
        log = ""
        while "ready: " not in log:
            log += (line := server.stderr.readline())
            assert line, log
        url = re.search(r"listening on (\S+)", log)[1] + "/v1/models"

        def context(key):
            request = urllib.request.Request(url, headers={"x-api-key": key})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request
            ) as reply:
                return json.load(reply)["data"][0]["context_length"]

        assert context("sesame") == context("simsim") == 256
        with pytest.raises(urllib.error.HTTPError, match="401"):
            context("other")
        assert re.search(r"\b1 thread", log)
        if sys.platform == "linux":
            log += Path(f"/proc/{server.pid}/cmdline").read_text()
    finally:
        server.terminate()
        rest = finish(server)
    assert not re.search("sesame|simsim", log + rest.stdout + rest.stderr)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("sevre", "the nearest is serve"),
        ("server", "the nearest is serve"),
        ("cache prnue", "the nearest is prune"),
        ("tset", "`./run test`"),
        ("frobnicate", "see `reprise --help`"),
        ("run smollm", "`reprise chat MODEL`"),
        ("ps", "`reprise list`"),
        ("serve --prot 0", "the nearest is --port"),
        ("serve -host ::1", "the nearest is --host"),
        ("serve -help", "the nearest is --help"),
        ("serve --ctx 8", "the nearest is --ctx-size"),
        ("serve --apikey=k", "the nearest is --api-key"),
        ("serve --frobnicate", "see `reprise serve --help`"),
        ("serve -x", "see `reprise serve --help`"),
        ("serve --max-tokens 9", "a flag of chat"),
        ("serve -ngl 99", "use.backend=cpu"),
        ("serve -np 2", "server.slots"),
        ("serve --jinja", "leave it out"),
        ("serve -hff a.gguf", "-hf OWNER/NAME:FILE.gguf"),
        ("chat --temp 0", "--temperature"),
        ("config -hf /a.gguf", "for a path use -m"),
        ("config -c", "-c needs a value"),
        ("config -c -5", "--ctx-size: model.context must be"),
        ("config --api-key=", "is empty"),
        ("--port 0 serve", "after the command"),
        ("launch claude --url= -p Hi", "after --"),
        ("config --set threads=1", "the nearest is plugin.cpu.threads"),
        ("config --set cpu.thread=1", "the nearest is plugin.cpu.threads"),
        ("config --set server.threads=1", "the nearest is plugin.cpu.threads"),
        ("config --set contxt=1", "the nearest is model.context"),
        ("config --set memory=1G", "the nearest is memory.limit"),
        ("config --set model.path=a", "the nearest is model.source"),
        ("config --set api-key=k", "the nearest is server.api_key"),
        ("config --set frobnicate=1", "see `reprise config`"),
        ("config --set use.zz=1", "see `reprise config`"),
        ("config --set plugin.cpu.frobnicate=1", "see `reprise config`"),
    ],
)
def test_a_wrong_word_is_told_the_right_one(words, advice):
    assert advice in refuse(*words.split())


def test_a_variable_is_told_the_right_one():
    assert "nearest is REPRISE_PLUGIN_CPU_THREADS" in refuse("config", env={"REPRISE_THREADS": 1})


def test_any_slip_in_a_key_leads_back_to_it():
    chance = random.Random(0)
    keys = [key for key in config() if not key.startswith("plugin.")]
    for key in keys:
        at = chance.choice([n for n in range(len(key) - 1) if key[n] != key[n + 1]])
        slip = chance.choice(
            [key[at + 1] + key[at], key[at] + "q" + key[at + 1], "q" + key[at + 1]]
        )
        line = refuse("config", f"--set={key[:at]}{slip}{key[at + 2 :]}=1")
        assert line.endswith(f"the nearest is {key}")


def test_the_keys_that_advice_names_exist():
    source = (Path(__file__).parents[2] / "core/cli/foreign_words.cpp").read_text()
    named = set(re.findall(r"([a-z]+\.[a-z_.]+)=", source))
    assert len(named) > 8 and named <= config().keys()


def test_no_line_shows_its_key_or_the_help_unasked():
    chance = random.Random(0)
    others = [
        "config",
        "sevre",
        "-m",
        "-hf",
        "-c",
        "-t",
        "-hx",
        "-hff",
        "-ngl",
        "--set",
        "--profile",
        "--json",
        "7",
        "a/b",
        "-",
        "-é",
        "--x=1",
    ]
    spellings = ["--api-key sesame", "--api-key=sesame", "--api_key sesame", "--api-keysesame"]
    spellings += ["-api-key sesame", "--apikey=sesame", "--api-key:sesame", "-k sesame"]
    for _ in range(100):
        words = ["config", *chance.choices(others, k=chance.randrange(4))]
        at = chance.randrange(len(words) + 1)
        words[at:at] = chance.choice(spellings).split()
        result = finish(start(*words, stderr=subprocess.STDOUT))
        assert result.returncode in (0, 1), words
        assert "sesame" not in result.stdout and "Usage:" not in result.stdout, words


def test_a_key_keeps_its_owner_when_the_list_changes():
    def owners(keys):
        shown = json.loads(succeed("config", "--json", "--api-key", keys).stdout)
        return {key for key in shown if key.startswith("server.keys.")}

    assert owners("a,b") == owners("b,a") and len(owners("a,b") & owners("b,c")) == 1
