"""/v1/embeddings on a tiny BERT, through the official client."""

import base64
import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import tokenizers

from support import tiny_bert
from support.command import build_folder, refuse, succeed
from support.mock_hub import REPOSITORY, MockHub
from support.plugins import check, faults_and_gaps
from support.server import Server, run
from support.tiny_bert import POSITIONS, WIDTH, embed, modules

AS_STORED = {"model.weights": "as-stored"}
LONGEST = "a " * (POSITIONS - 2)
TEXTS = ["Hello, world!", "", "x", "Then the thing 12 went.", "héllo 今天 [SEP] [CLS]", LONGEST]
TOKENIZER = tokenizers.Tokenizer.from_str(
    json.dumps(tiny_bert.tokenizer_json(tiny_bert.vocabulary()))
).compile()


def ids_of(text):
    return TOKENIZER.encode(text, encode_special_tokens=True).ids


def assert_right(server, pooling=("mean",), normalize=True, **options):
    wanted = [tiny_bert.pooled(tiny_bert.rows_for(ids_of(it)), pooling, normalize) for it in TEXTS]
    errors = np.linalg.norm(embed(server, TEXTS, **options) - wanted, axis=1)
    # Keys and values are held in 16 bits.
    assert (errors < 1e-3 * np.linalg.norm(wanted, axis=1)).all()


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny_bert.write_folder(tmp_path_factory.mktemp("models") / "bert")


@pytest.fixture(scope="module")
def server(bert, tmp_path_factory):
    with Server(bert, tmp_path_factory.mktemp("server")) as started:
        yield started


def test_the_reply(server):
    assert_right(server)
    reply = server.post("/v1/embeddings", input=TEXTS, user="u", dimensions=WIDTH)
    count = sum(len(ids_of(it)) for it in TEXTS)
    assert reply.pop("usage") == {"prompt_tokens": count, "total_tokens": count}
    data = reply.pop("data")
    assert reply == {"object": "list", "model": "bert"}
    other = server.post("/v1/embeddings", model="another", input="a")
    assert '"bert", not "another"' in other["reprise"]["warnings"][0]
    packed = server.post("/v1/embeddings", input=TEXTS, encoding_format="base64")["data"]
    for plain, other in zip(data, packed, strict=True):
        assert plain["object"] == other["object"] == "embedding"
        assert np.array(plain["embedding"], "<f4").tobytes() == base64.b64decode(other["embedding"])
    unknown = server.post("/v1/embeddings", input="a", truncate=True)
    assert unknown["reprise"]["warnings"] == ["truncate has no effect"]


def test_every_form_of_input_gives_the_same(server):
    wanted = embed(server, TEXTS)
    assert (embed(server, [ids_of(it) for it in TEXTS]) == wanted).all()
    for one in (TEXTS[0], ids_of(TEXTS[0])):
        assert np.array_equal(embed(server, one), wanted[:1])
    tokens = server.post("/tokenize", content=TEXTS[0], add_special=True)["tokens"]
    assert tokens == ids_of(TEXTS[0]) == server.post("/tokenize", prompt=TEXTS[0])["tokens"]


@pytest.mark.parametrize("weights", ["as-stored", "q8"])
def test_a_vector_has_the_same_bits_in_any_company(start, bert, weights):
    draw = random.Random(0)
    texts = [" ".join(draw.choices("abc", k=draw.choice([1, 5, 62, 63, 94]))) for _ in range(24)]
    single = start({"model.weights": weights, "plugin.cpu.threads": 1}, bert)
    alone = {text: embed(single, text)[0] for text in texts}
    busy = start({"model.weights": weights, "plugin.cpu.threads": 3}, bert)
    batches = [draw.choices(texts, k=count) for count in (1, 2, 3, 7, 40, 90)]
    with ThreadPoolExecutor(len(batches)) as pool:
        for batch, got in zip(batches, pool.map(lambda it: embed(busy, it), batches), strict=True):
            assert np.array_equal(got, [alone[text] for text in batch])


@pytest.mark.parametrize(
    ("body", "field", "words"),
    [
        ({}, "input", "is missing"),
        ({"input": []}, "input", "an empty array"),
        ({"input": ["a", None]}, "input[1]", "is missing"),
        ({"input": ["a", 5]}, "input[1]", "a string or an array of token ids"),
        ({"input": [101, 1.5, 102]}, "input[1]", "an integer"),
        ({"input": [[101, -1, 102]]}, "input[0][1]", "an integer"),
        ({"input": [[]]}, "input[0]", "this model's token ids"),
        ({"input": [101, 9999, 102]}, "input", "this model's token ids"),
        ({"input": [[101, 110, 102], [110, 111]]}, "input[1]", "check_embedding_ctx_length=False"),
        ({"input": "a", "dimensions": 32}, "dimensions", f"must be {WIDTH}"),
        ({"input": "a", "encoding_format": "int8"}, "encoding_format", '"float" or "base64"'),
    ],
)
def test_bad_input_is_named(server, body, field, words):
    reply = server.request("POST", "/v1/embeddings", body)
    error = reply.json()["error"]
    assert (reply.status, error["param"]) == (400, field) and words in error["message"]


@pytest.mark.parametrize(("context", "limit"), [("auto", POSITIONS), (4096, POSITIONS), (20, 20)])
def test_a_text_that_is_too_long_is_refused(start, bert, context, limit):
    server = start({"model.context": context}, bert)
    assert embed(server, ["a " * (limit - 2)]).shape == (1, WIDTH)
    words = rf"input\[1\] has {limit + 1} tokens, .* of {limit};"
    with pytest.raises(openai.BadRequestError, match=words) as refusal:
        embed(server, ["a", "a " * (limit - 1)])
    assert refusal.value.code == "context_length_exceeded"


def test_a_batch_that_cannot_fit_in_memory_is_refused(start, bert):
    server = start({"memory.limit": "160M"}, bert)
    reply = server.request("POST", "/v1/embeddings", {"input": ["a"] * 200_000})
    assert reply.status == 413 and b"send fewer texts" in reply.body


ALL_MODES = tuple(tiny_bert.FLAGS)
SAVED_ANEW = {"embedding_dimension": WIDTH, "pooling_mode": ["lasttoken", "cls"]}


@pytest.mark.parametrize(
    ("options", "settings", "pooling", "normalize"),
    [
        ({"pooling": ALL_MODES, "normalize": False}, {}, ALL_MODES, False),
        ({"pooling": ["cls"]}, {"plugin.bert.pooling": "mean"}, ["cls"], True),
        ({"files": {"1_Pooling/config.json": SAVED_ANEW}}, {}, ["lasttoken", "cls"], True),
        ({"files": {"modules.json": None}}, {"plugin.bert.pooling": "cls"}, ["cls"], False),
    ],
)
def test_a_folder_is_pooled_as_it_says(start, tmp_path, options, settings, pooling, normalize):
    folder = tiny_bert.write_folder(tmp_path, **options)
    assert_right(start(AS_STORED | settings, folder), pooling, normalize)


@pytest.mark.parametrize(("number", "mode"), [(1, "mean"), (2, "cls"), (3, "lasttoken")])
def test_a_gguf_file_is_pooled_as_it_says(start, tmp_path, number, mode):
    server = start(AS_STORED, tiny_bert.write_gguf(tmp_path / "bert.gguf", number))
    assert_right(server, [mode])
    assert "does not use" not in server.log()


def test_the_names_of_the_first_models(start, tmp_path):
    def early(name):
        return "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    tensors = {early(name): values for name, values in tiny_bert.weights().items()}
    server = start(
        AS_STORED, tiny_bert.write_folder(tmp_path, files={"model.safetensors": tensors})
    )
    assert_right(server)
    assert "does not use" not in server.log()


CLASSIFIER = tiny_bert.weights() | {"classifier.weight": np.ones((1, WIDTH), np.float32)}
PROMPTED = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("modules.json", modules("Transformer", "Pooling", "Dense"), "models.Dense"),
        ("modules.json", modules("Transformer", "Normalize", "Pooling"), "models.Normalize"),
        ("modules.json", None, "plugin.bert.pooling"),
        ("modules.json", "{}", "modules.json is damaged"),
        ("modules.json", [{"type": "a", "path": "x/../.."}], "outside the folder"),
        ("1_Pooling/config.json", None, "1_Pooling/config.json"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "median"),
        ("config_sentence_transformers.json", PROMPTED, "default_prompt_name"),
        ("config.json", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("config.json", {"hidden_act": "relu"}, "relu"),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("tokenizer.json", {"normalizer": {"type": "NFKC"}}, "NFKC"),
        ("model.safetensors", CLASSIFIER, "classifier.weight"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_give_other_vectors_stops_the_start(tmp_path, name, content, words):
    folder = tiny_bert.write_folder(tmp_path, files={name: content})
    assert words in refuse("serve", folder, "--port=0")


@pytest.mark.parametrize(("number", "words"), [(None, "plugin.bert.pooling"), (4, "reranker")])
def test_a_gguf_file_without_a_pooling_stops_the_start(tmp_path, number, words):
    assert words in refuse("serve", tiny_bert.write_gguf(tmp_path / "b.gguf", number), "--port=0")


def test_a_value_that_is_not_finite_is_an_error(start, tmp_path):
    tensors = tiny_bert.weights()
    tensors["embeddings.word_embeddings.weight"][ids_of("x")[1]] = np.nan
    server = start(
        AS_STORED, tiny_bert.write_folder(tmp_path, files={"model.safetensors": tensors})
    )
    with pytest.raises(openai.InternalServerError, match="not finite for text 1"):
        embed(server, ["a", "x"])
    assert np.isfinite(embed(server, ["a", "b"])).all()


def test_a_download_brings_the_pooling(start, tmp_path):
    folder = tiny_bert.write_folder(tmp_path / "bert", ["cls"])
    hub = MockHub({str(it.relative_to(folder)): it.read_bytes() for it in folder.rglob("*.*")})
    env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home")}
    try:
        succeed("pull", REPOSITORY, env=env)
    finally:
        hub.close()
    assert sorted(hub.downloads()) == sorted(hub.files)
    assert_right(start(AS_STORED, REPOSITORY, environment=env), ["cls"])


def test_compare_points_to_the_checker(bert, tmp_path):
    result = run(tmp_path, "compare", bert, "--against=use.backend=cpu")
    assert result.returncode == 1 and "reprise check PLUGIN --model" in result.stderr


@pytest.mark.parametrize("plugin", ["bert", "wordpiece"])
def test_the_plugin_keeps_every_rule(plugin, bert, tmp_path):
    file = build_folder() / f"lib/reprise/plugins/{plugin}.so"
    found = check(tmp_path, file, "--model", bert)
    assert found["passed"] and set(faults_and_gaps(found).values()) <= {"it says that it is lossy"}


def test_beside_a_chat_model(start, bert, server):
    both = start(AS_STORED, wrapper=["sh", "-c", 'exec "$@" "$0"', str(bert)])
    listed = {it.id: (it.kind, it.context_length) for it in both.client.models.list()}
    assert listed["bert"] == ("embedding", POSITIONS) and listed["tiny"][0] == "chat"
    assert np.array_equal(embed(both, TEXTS, model="bert"), embed(server, TEXTS))
    assert both.post("/v1/embeddings", input="a")["model"] == "bert"
    assert both.post("/v1/completions", prompt="a", max_tokens=1)["model"] == "tiny"
    assert both.post("/tokenize", model="bert", content="a")["tokens"] == ids_of("a")[1:-1]
    for path, body, advice in [
        ("/v1/embeddings", {"model": "tiny", "input": "a"}, 'use "bert"'),
        ("/v1/completions", {"model": "bert", "prompt": "a"}, 'use "tiny"'),
    ]:
        error = both.request("POST", path, body).json()["error"]
        assert error["code"] == "wrong_model_kind" and advice in error["message"]


def test_it_is_unloaded_when_idle(start, bert):
    server = start({"server.idle_unload": "1s"}, bert)
    first = embed(server, TEXTS)
    server.wait_until(lambda: server.health()["models"][0]["state"] == "unloaded")
    assert np.array_equal(embed(server, TEXTS), first)


def test_a_stop_answers_the_batch_under_way(start, bert):
    server = start(model=bert)
    connection = server.begin("POST", "/v1/embeddings", {"input": [LONGEST] * 20_000})
    server.wait_until(lambda: server.health()["models"][0]["active"])
    assert server.stop() == 0 and connection.getresponse().status == 503
    connection.close()


def test_the_other_commands(bert):
    for command in (["chat"], ["bench", "--no-ceilings"]):
        assert "/v1/embeddings" in refuse(*command, bert)
    assert f"embeddings, for texts of up to {POSITIONS} tokens" in succeed("doctor", bert).stdout
