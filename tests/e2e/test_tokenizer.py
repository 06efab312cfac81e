"""Our token ids against those of the `tokenizers` library."""

import json
import unicodedata

import pytest
import tokenizers

from support import real_models, tiny_models
from support import tiny_vocabulary as tiny
from support.tokenizing import TEXTS, assert_same_ids, random_texts, settled_characters, tokenize

RANDOM = random_texts(3000, ["<|im_end|>", "<|eot_id|>", "<think>", "[L]", "[R]", "[é]"])
# Merges that cross every kind of boundary, so that a wrong split gives wrong ids.
TOKENS, MERGES = tiny.learn(" ".join(TEXTS[:14] + random_texts(150)), 500, word=r"(?s).{1,12}")


def added(*tokens, first=None):
    first = first or len(TOKENS)
    return [tiny.added_token(first + i, text, **flags) for i, (text, flags) in enumerate(tokens)]


def qwen():
    control = [(text, {}) for text in ("<|endoftext|>", "<|im_start|>", "<|im_end|>")]
    plain = [(text, {"special": False}) for text in ("<tool_call>", "</tool_call>", "<think>")]
    return tiny.tokenizer_json(TOKENS, MERGES, added(*control, *plain))


def llama3():
    tokens = [*TOKENS, tiny.spell(" Besançon")]  # which no merge gives
    names = ["begin_of_text", "start_header_id", "end_header_id", "eot_id", "eom_id"]
    control = added(*[(f"<|{name}|>", {}) for name in names], first=len(tokens))
    start = control[0]["content"]
    single = [
        {"SpecialToken": {"id": start, "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    template = {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {start: {"id": start, "ids": [len(tokens)], "tokens": [start]}},
    }
    pattern = tiny.QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
    document = tiny.tokenizer_json(tokens, MERGES, control)
    document["model"] |= {"ignore_merges": True, "merges": [" ".join(pair) for pair in MERGES]}
    return document | {
        "normalizer": None,
        "pre_tokenizer": tiny.pre_tokenizers(tiny.split(pattern), tiny.byte_level()),
        "post_processor": {"type": "Sequence", "processors": [tiny.byte_level(), template]},
    }


def token_flags():
    tokens = added(
        ("[L]", {"lstrip": True}),
        ("[R]", {"rstrip": True, "special": False}),
        ("[W]", {"single_word": True, "special": False}),
        ("[e\u0301]", {"normalized": True, "special": False}),
        ("<|im_end|>", {"normalized": True, "lstrip": True, "rstrip": True}),
        ("<think", {"special": False}),
        ("<think>", {"special": False}),
    )
    return tiny.tokenizer_json(TOKENS, MERGES, tokens)


def split_by(*steps):
    return lambda: qwen() | {"pre_tokenizer": tiny.pre_tokenizers(*steps)}


def missing_bytes(**model):
    def document():
        tokens, merges = tiny.learn("the thing in the ring", 8)
        tokens = [token for token in tokens if token not in tiny.spell("\x04\x13é,")] + ["<unk>"]
        result = tiny.tokenizer_json(tokens, merges, [])
        result["model"] |= model
        return result

    return document


DOTS = tiny.split("") | {"pattern": {"String": "."}}
STYLES = {
    "qwen": qwen,
    "llama3": llama3,
    "token flags": token_flags,
    "gpt-2": split_by(tiny.byte_level(True)),
    "digit runs": split_by({"type": "Digits", "individual_digits": False}, tiny.byte_level(True)),
    "matches only": split_by(tiny.split(r" ?\p{L}+|\s+", "Removed", True), tiny.byte_level()),
    "two splits": split_by(DOTS, tiny.split(r"\p{N}{1,3}"), tiny.byte_level()),
    "dropped bytes": missing_bytes(),
    "unknown bytes": missing_bytes(unk_token="<unk>"),
    "fused unknown bytes": missing_bytes(unk_token="<unk>", fuse_unk=True),
}
REAL_STYLES = ["SmolLM2", "qwen", "llama3"]


@pytest.fixture(params=["SmolLM2", *STYLES])
def folder(request, tmp_path):
    if request.param == "SmolLM2":
        return real_models.smollm2()
    tiny_models.write_folder(tmp_path)
    (tmp_path / "tokenizer.json").write_text(json.dumps(STYLES[request.param]()))
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": 0}')
    return tmp_path


def oracle(folder):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile()


def assert_agrees(folder, texts, literal=False):
    encode = oracle(folder).encode
    ids = [encode(t, add_special_tokens=False, encode_special_tokens=literal).ids for t in texts]
    assert_same_ids(folder, texts, ids, literal)


def test_ids(folder):
    assert_agrees(folder, TEXTS + RANDOM)


@pytest.mark.parametrize("folder", [*REAL_STYLES, "token flags"], indirect=True)
def test_control_tokens_in_literal_text_are_plain(folder):
    assert_agrees(folder, TEXTS + RANDOM, literal=True)
    assert tokenize(folder, TEXTS, literal=True)["ids"] != tokenize(folder, TEXTS)["ids"]


@pytest.mark.parametrize("folder", REAL_STYLES, indirect=True)
def test_every_character(folder):
    characters = settled_characters()
    groups = [characters[start : start + 16] for start in range(0, len(characters), 16)]
    assert_agrees(folder, ["".join(f"e{c} {c}1" for c in group) for group in groups])


@pytest.mark.parametrize("folder", ["token flags"], indirect=True)
def test_single_word_tokens(folder):
    # Releases of `tokenizers` disagree on whether Unicode's newer digits and marks are in words.
    characters = [c for c in settled_characters()[::7] if unicodedata.ucd_3_2_0.category(c) != "Cn"]
    assert_agrees(folder, [f"[W] {c}[W] [W]{c} [W][W]" for c in characters])


@pytest.mark.parametrize("folder", REAL_STYLES, indirect=True)
def test_long_runs(folder):
    assert_agrees(folder, [unit * 20_000 + "x" for unit in [*"a \n1=é中", " \n", "\u0f73"]])


@pytest.mark.parametrize("folder", REAL_STYLES, indirect=True)
def test_start_token(folder):
    assert tokenize(folder, [])["prefix"] == oracle(folder).encode("").ids


@pytest.mark.parametrize("folder", ["qwen"], indirect=True)
def test_pieces_give_the_text_back(folder):
    texts = [unicodedata.normalize("NFC", text) for text in TEXTS + RANDOM]
    assert tokenize(folder, texts)["decoded"] == texts


def test_gguf_and_folder_agree(tmp_path):
    folder = tiny_models.write_folder(tmp_path)
    gguf = tiny_models.write_gguf(tmp_path / "tiny.gguf")
    assert tokenize(gguf, TEXTS + RANDOM) == tokenize(folder, TEXTS + RANDOM)
