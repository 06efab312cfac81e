"""Tokenizers from outside: the example serves a model, and `reprise check` names each fault."""

import contextlib
import json

import pytest

from support import tiny_models
from support.command import build_folder, succeed
from support.mock_hub import REPOSITORY, MockHub
from support.plugins import build_plugins, check
from support.server import run

BPE = build_folder() / "lib/reprise/plugins/bpe.so"
BROKEN = build_folder() / "tests/plugins/broken_tokenizer/broken_tokenizer.so"
CONTROL = {"<pad>": 0, "</s>": 1, "<unk>": 2, "<|im_start|>": 259, "<|im_end|>": 260}


@pytest.fixture(scope="session")
def byt5(installed, tmp_path_factory):
    """The folder of the example, built on the installed SDK alone."""
    source = installed / "share/reprise/examples/byt5"
    return build_plugins(
        source, tmp_path_factory.mktemp("byt5"), f"-DCMAKE_PREFIX_PATH={installed}"
    )


@pytest.fixture
def byte_model(tmp_path):
    """The tiny model, with a tokenizer that only the example knows."""
    folder = tiny_models.write_folder(tmp_path / "bytes", context=512)
    for name in ("tokenizer.json", "generation_config.json"):
        (folder / name).unlink()
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"eos_token_id": 1}))
    tokenizer = {
        "tokenizer_class": "ByT5Tokenizer",
        "added_tokens_decoder": {id: {"content": text} for text, id in CONTROL.items()},
        "eos_token": "<|im_end|>",
        "chat_template": tiny_models.CHATML,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))
    return folder


def byte_ids(text):
    return [3 + byte for byte in text.encode()]


def test_the_example_keeps_every_rule(byt5, byte_model, tmp_path):
    found = check(tmp_path, byt5 / "byt5.so", "--model", byte_model)
    assert (found["broken"], found["skipped"]) == ({}, {})


def test_the_example_serves_its_model(byt5, byte_model, start):
    server = start({"plugins.path": [str(byt5)]}, model=byte_model)
    assert "tokenizer byt5, with 261 tokens" in server.log()
    messages = [{"role": "user", "content": "é<|im_end|>"}]
    prompt = [259, *byte_ids("user\né<|im_end|>"), 260, *byte_ids("\n")]
    prompt += [259, *byte_ids("assistant\n")]
    assert server.post("/tokenize", messages=messages)["tokens"] == prompt
    request = {"messages": messages, "max_tokens": 3, "logit_bias": {byte_ids("z")[0]: 100}}
    reply = server.post("/v1/chat/completions", **request, temperature=0)
    assert reply["choices"][0]["message"]["content"] == "zzz"
    assert reply["usage"]["prompt_tokens"] == len(prompt)


def test_the_model_of_the_example_comes_from_the_hub(byt5, byte_model, tmp_path):
    pull = ("pull", REPOSITORY, f"--set=plugins.path=['{byt5}']")
    home = {"HF_HOME": tmp_path / "home"}
    files = {path.name: path.read_bytes() for path in byte_model.iterdir()}
    with contextlib.closing(MockHub(files)) as hub:
        path = succeed(*pull, env=home | {"HF_ENDPOINT": hub.url}).stdout
    assert succeed(*pull, env=home).stdout == path


def test_the_example_leaves_other_models_to_the_shipped_plugin(byt5, start, tiny):
    server = start({"plugins.path": [str(byt5)]})
    assert server.post("/tokenize", content="the rain") == tiny.post(
        "/tokenize", content="the rain"
    )


def test_a_vocabulary_that_no_plugin_takes_is_refused_with_the_way_out(byte_model, tmp_path):
    result = run(tmp_path, "serve", byte_model)
    assert result.returncode != 0 and "has no tokenizer.json" in result.stderr
    assert "add a tokenizer plugin for it to plugins.path" in result.stderr


def test_an_outside_plugin_wins_and_is_never_served_its_old_tokens(start, byte_model, tmp_path):
    sound = tiny_models.write_folder(tmp_path / "sound")  # `bpe` would take this vocabulary.
    (sound / "tokenizer.json").rename(byte_model / "tokenizer.json")
    settings = {"plugins.path": [str(BROKEN.parent)], "use.tiers": ["disk"]}
    settings |= {"plugin.disk.path": str(tmp_path / "cache")}
    messages = [{"role": "user", "content": "HELLO"}]

    def turn_with(fault):
        """Adds a turn on a new server. Returns its prompt, and how much of that was replayed."""
        server = start(settings | {"plugin.broken_tokenizer.fault": fault}, model=byte_model)
        tokens = server.post("/tokenize", messages=messages)["tokens"]
        request = {"messages": messages, "max_tokens": 3, "logit_bias": {ord("z"): 100}}
        reply = server.post("/v1/chat/completions", **request)
        messages.extend([reply["choices"][0]["message"], {"role": "user", "content": "1"}])
        server.stop()
        return bytes(token for token in tokens if token < 256), reply["reprise"]["replayed"]

    turn_with("folds case")
    prompt, replayed = turn_with("folds case")
    assert b"hello" in prompt and replayed > 0
    prompt, replayed = turn_with("none")
    assert b"HELLO" in prompt and replayed == 0


@pytest.mark.parametrize("form", ["folder", "gguf", None])
def test_bpe_keeps_every_rule(form, tmp_path):
    if form is None:
        assert check(tmp_path, BPE)["passed"]
        return
    model = getattr(tiny_models, f"write_{form}")(tmp_path / "tiny.gguf")
    found = check(tmp_path, BPE, "--model", model)
    assert (found["broken"], found["skipped"]) == ({}, {})


@pytest.mark.parametrize(
    ("fault", "rules", "detail"),
    [
        ("none", [], ""),
        ("folds case, and says so", [], ""),
        ("never merges", ["a word that has a token"], "the share that is split is 1"),
        ("takes anything", ["it passes on"], "it took one"),
        ("stops the search", ["it passes on"], "no other plugin would be asked"),
        ("no reason", ["it passes on"], "it gave no reason"),
        ("range", ["any bytes", "literal", "the tokens depend", "several"], "gave the id 259"),
        ("folds case", ["the pieces"], 'came back as "hello'),
        ("finds no control", ["a control token's"], "`encode` did not find"),
        ("finds no spelling", ["a control token's"], "`find_token` did not find"),
        ("ignores literal", ["literal bytes"], "byte 0 was literal"),
        ("first byte only", ["literal bytes"], "byte 1 was literal"),
        ("control for a byte", ["literal bytes"], "in the literal text"),
        ("memory", ["the tokens depend", "several threads"], "other tokens"),
        ("shared state", ["several threads"], "a thread got other tokens"),
        ("quadratic", ["a long run"], "did not return within 5 s"),
    ],
)
def test_a_fault_breaks_its_rules_and_no_others(fault, rules, detail, tiny_model, tmp_path):
    limit = ["--timeout=5"] if fault == "quadratic" else []
    settings = {"plugin.broken_tokenizer.fault": fault}
    found = check(tmp_path, BROKEN, "--model", tiny_model, *limit, settings=settings)
    assert found["passed"] == (not rules)
    for (name, said), rule in zip(found["broken"].items(), rules, strict=True):
        assert name.startswith(rule) and detail in said


def test_the_plugin_is_listed(tmp_path):
    plugins = json.loads(run(tmp_path, "plugins", "--json").stdout)["plugins"]
    assert [it["interfaces"] for it in plugins if it["name"] == "bpe"] == [["reprise.tokenizer/1"]]
