"""The ids of the plugin `wordpiece` against those of the `tokenizers` library."""

import unicodedata

import pytest
import tokenizers

from support import tiny_bert
from support.tiny_vocabulary import added_token
from support.tokenizing import TEXTS, assert_same_ids, random_texts, settled_characters, tokenize


def is_settled(character):
    """That library knows the marks, punctuation and format characters of Unicode 8."""
    now, then = unicodedata.category(character), unicodedata.ucd_3_2_0.category(character)
    return now == then or not any(it in ("Mn", "Cf") or it[0] == "P" for it in (now, then))


FRAGMENTS = [
    "[CLS]",
    "[SEP]",
    "[UNK]",
    "[cls]",
    "##",
    "hello",
    "Then",
    "İ",
    "▁",
    "\ufffd",
    "\ue000",
]
RANDOM = [
    "".join(filter(is_settled, text))
    for text in TEXTS + random_texts(600, [*FRAGMENTS, "Café", "<x>", "<X>", "new word"])
]
LONG = [unit * count for unit in ("a", "é", "the") for count in (33, 34, 100, 101)]


def tokens_for(texts, cased, share=1):
    """One for each character that normalization can give, less some, so that words are unknown."""
    given = "".join(texts)
    decomposed = unicodedata.normalize("NFD", given)
    found = given + decomposed if cased else (given + decomposed).lower() + "σ"
    return tiny_bert.vocabulary("".join(sorted(set(found) - set("\r\n"))[::share]), cased)


def oracle_ids(folder, texts, literal=False):
    encode = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile().encode
    return [encode(it, add_special_tokens=False, encode_special_tokens=literal).ids for it in texts]


def write(folder, tokens, cased=False, files=None):
    bare = {"model.safetensors": {}}
    return tiny_bert.write_folder(folder, tokens=tokens, cased=cased, files=bare | (files or {}))


@pytest.mark.parametrize("cased", [False, True], ids=["uncased", "cased"])
def test_every_form_gives_the_ids_of_the_library(cased, tmp_path):
    tokens = tokens_for(RANDOM, cased, share=2)
    folder = write(tmp_path / "json", tokens, cased)
    settings = {"tokenizer_config.json": {"do_lower_case": not cased}}
    lines = {"tokenizer.json": None, "vocab.txt": "\ufeff" + "\r\n".join(tokens)}
    forms = [
        folder,
        write(tmp_path / "lines", tokens, files=settings | lines),
        write(tmp_path / "overruled", tokens, not cased, settings),
        tiny_bert.write_gguf(tmp_path / "stated.gguf", tokens=tokens, lowercase=not cased),
        tiny_bert.write_gguf(tmp_path / "unstated.gguf", tokens=tokens),
    ]
    texts = RANDOM + LONG
    wanted = {literal: oracle_ids(folder, texts, literal) for literal in (False, True)}
    assert wanted[False] != wanted[True]
    for model in forms:
        for literal, ids in wanted.items():
            assert_same_ids(model, texts, ids, literal)
        found = tokenize(model, ["the hello theing."])
        assert (found["prefix"], found["suffix"]) == ([101], [102])
        assert found["decoded"] == [" the hello theing ."]


@pytest.mark.parametrize("flag", ["clean_text", "handle_chinese_chars", "strip_accents"])
def test_a_flag_of_the_normalizer_and_added_tokens(flag, tmp_path):
    tokens = tokens_for(RANDOM, cased=False)
    document = tiny_bert.tokenizer_json(tokens)
    document["normalizer"][flag] = False
    document["added_tokens"] += [
        added_token(len(tokens), "<X>", special=False),
        added_token(len(tokens) + 1, "CAFÉ", special=False, normalized=True),
        added_token(len(tokens) + 2, "new word", special=False, normalized=True),
    ]
    folder = write(tmp_path, tokens, files={"tokenizer.json": document})
    assert_same_ids(folder, RANDOM, oracle_ids(folder, RANDOM))


@pytest.mark.parametrize("cased", [False, True], ids=["uncased", "cased"])
def test_characters_of_every_kind(cased, tmp_path):
    """Ideographs and syllables are many and alike, so one in 50 stands for them."""
    characters = [
        it
        for it in settled_characters()
        if is_settled(it) and (unicodedata.category(it) not in ("Lo", "So") or ord(it) % 50 == 0)
    ]
    texts = ["".join(f"a{it}b " for it in characters[at::300]) for at in range(300)]
    folder = write(tmp_path, tokens_for(texts, cased), cased)
    assert_same_ids(folder, texts, oracle_ids(folder, texts))


def test_literal_text_makes_no_control_token_by_normalization_or_as_a_word(tmp_path):
    tokens = tiny_bert.vocabulary()
    document = tiny_bert.tokenizer_json(tokens)
    control = [tokens.index("hello"), len(tokens)]
    document["added_tokens"] += [
        added_token(control[0], "hello"),
        added_token(control[1], "<end>", normalized=True),
    ]
    folder = write(tmp_path, tokens, files={"tokenizer.json": document})
    texts = ["hello", "HÉLLO", "<END>", "<e\u200bnd>"]
    assert {it for ids in tokenize(folder, texts)["ids"] for it in ids} >= set(control)
    assert not {it for ids in tokenize(folder, texts, True)["ids"] for it in ids} & set(control)


def test_sentence_transformers_may_lower_the_case_alone(tmp_path):
    files = {"sentence_bert_config.json": {"do_lower_case": True}}
    folder = write(tmp_path, tiny_bert.vocabulary("é", cased=True), True, files)
    assert_same_ids(folder, ["HELLO Été"], oracle_ids(folder, ["hello été"]))
