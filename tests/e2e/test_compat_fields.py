"""Fields as llama-server and vLLM spell them, and what applies where nobody sets sampling."""

import json
import re

import pytest

from support import tiny_models

CHAT, RAW = "/v1/chat/completions", "/v1/completions"
HELLO = {"messages": [{"role": "user", "content": "Hi"}]}


def chat(server, **fields):
    reply = server.post(CHAT, **{"max_tokens": 12, "seed": 1, "ignore_eos": True} | HELLO | fields)
    assert reply["reprise"]["warnings"] == []
    return reply["choices"][0]["message"]["content"]


@pytest.mark.parametrize("seed", [-1, 2**32 - 1])
def test_a_seed_of_minus_one_is_random(tiny, seed):
    assert len({chat(tiny, seed=seed, temperature=2) for _ in range(3)}) == 3


def test_lengths(tiny):
    def length(**fields):
        return tiny.post(RAW, prompt="1", ignore_eos=True, **fields)["usage"]["completion_tokens"]

    assert (length(n_predict=3), length(n_predict=-1), length(max_tokens=-1)) == (3, 511, 511)


def test_biases_as_pairs_text_and_bans(tiny):
    assert chat(tiny, logit_bias=[[ord("7"), 100]]) == chat(tiny, logit_bias={"x": 100}).replace(
        "x", "7"
    )
    assert chat(tiny, logit_bias=[["7", 100], ["8", 90], [ord("7"), False]]) == "8" * 12


def test_the_repeat_penalty_has_a_window(tiny):
    fields = {"logit_bias": dict.fromkeys(map(ord, "123"), 100), "temperature": 0}
    assert len(set(chat(tiny, **fields, repeat_penalty=10, repeat_last_n=2)[-3:])) == 3
    assert len(set(chat(tiny, **fields, repeat_penalty=1.5, repeat_last_n=1)[-3:])) < 3
    assert chat(tiny, **fields, repeat_penalty=10, repeat_last_n=0) == chat(tiny, **fields)


def test_stops(tiny):
    sevens = {"logit_bias": {ord("7"): 100}}
    assert chat(tiny, **sevens, stop_token_ids=[ord("7")]) == ""
    assert chat(tiny, **sevens, stop="777", include_stop_str_in_output=True) == "777"


CODE = {"type": "string", "pattern": "^[A-C]{2}$"}


@pytest.mark.parametrize("path", [CHAT, RAW])
@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"json_schema": CODE}, None),
        ({"guided_json": json.dumps(CODE)}, None),
        ({"structured_outputs": {"json": CODE}}, None),
        ({"response_format": {"type": "json_object", "schema": CODE}}, None),
        ({"guided_regex": r'\d{2}"|x\n'}, r'\d{2}"|x\n'),
        ({"structured_outputs": {"choice": ["yes", "nö"]}}, "yes|nö"),
    ],
)
def test_constraints(tiny, path, fields, pattern):
    for seed in range(3):
        asked = HELLO if path == CHAT else {"prompt": "1"}
        choice = tiny.post(path, **asked, **fields, max_tokens=40, seed=seed)["choices"][0]
        text = choice["message"]["content"] if path == CHAT else choice["text"]
        assert re.fullmatch(pattern or "[A-C]{2}", text if pattern else json.loads(text))


@pytest.mark.parametrize(
    ("field", "neutral", "other"),
    [
        ("grammar", "", 'root ::= "a"'),
        ("typical_p", 1.0, 0.5),
        ("mirostat", 0, 2),
        ("dry_multiplier", 0.0, 0.8),
        ("min_tokens", 0, 5),
        ("use_beam_search", False, True),
        ("bad_words", [], ["a"]),
        ("chat_template", None, "{{ 1 }}"),
        ("structured_outputs", {}, {"grammar": "a"}),
        ("modalities", ["text"], ["text", "audio"]),
        ("echo", False, True),
    ],
)
def test_what_would_change_the_result_is_refused(tiny, field, neutral, other):
    assert chat(tiny, **{field: neutral}) == chat(tiny)
    reply = tiny.request("POST", CHAT, HELLO | {field: other})
    assert reply.status == 400 and reply.json()["error"]["param"].startswith(field)


@pytest.mark.parametrize("write", [tiny_models.write_folder, tiny_models.write_gguf])
def test_a_model_without_a_cut_off_gets_the_usual_one(start, tmp_path, write):
    usual = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
    off = {"top_k": 0, "top_p": 1, "min_p": 0}
    server = start(model=write(tmp_path / "silent"))
    assert "temperature 0.8, top_k 40, top_p 0.95, min_p 0.05 (the usual" in server.log()
    assert chat(server) == chat(server, **usual) != chat(server, **off)
    assert chat(server, top_p=1) == chat(server, **usual | {"top_p": 1})
    assert chat(server, top_k=200) == chat(server, **off | {"top_k": 200})

    server = start(model=write(tmp_path / "own", sampling={"top_p": 0.5}))
    assert "temperature 1, top_k 0, top_p 0.5, min_p 0 (the model's own)" in server.log()
