"""Our token ids against those of the `tokenizers` library."""

import json
import unicodedata

import gguf
import pytest
import tokenizers

from support import real_models, tiny_models
from support import tiny_vocabulary as tiny
from support.gguf_files import Contents
from support.tiny_gemma_vocabulary import CONTROL, GemmaVocabulary
from support.tokenizing import TEXTS, assert_same_ids, random_texts, settled_characters, tokenize

RANDOM = random_texts(3000, ["<|im_end|>", "<|eot_id|>", "<think>", "[L]", "[R]", "[é]"])
# Merges that cross every kind of boundary, so that a wrong split gives wrong ids.
TOKENS, MERGES = tiny.learn(" ".join(TEXTS[:14] + random_texts(150)), 500, word=r"(?s).{1,12}")
GEMMA = GemmaVocabulary(" ".join([*TEXTS[:5], *TEXTS[9:11], "a   \n\n\n===aaaa" * 3]), 700)
GEMMA_TEXTS = random_texts(1000, [*CONTROL, "▁", "▁▁", "<0x41>", "</s>", "[a b]", "[a▁b]"], seed=1)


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
    document = tiny.tokenizer_json(tokens, MERGES, control)
    document["model"] |= {"ignore_merges": True, "merges": [" ".join(pair) for pair in MERGES]}
    return document | {
        "normalizer": None,
        "pre_tokenizer": tiny.pre_tokenizers(tiny.split(tiny.GLM_PATTERN), tiny.byte_level()),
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


def gemma_with_added_words():
    plain = {"special": False}
    document = GEMMA.tokenizer_json()
    document["added_tokens"] += added(
        ("[a b]", plain | {"normalized": True}),
        ("[L]", {"lstrip": True}),
        first=len(GEMMA.tokens),
    )
    document["added_tokens"].insert(0, tiny.added_token(GEMMA.ids["▁▁"], "▁▁", **plain))
    return document


def unnormalized(pattern):
    steps = tiny.pre_tokenizers(tiny.split(pattern), tiny.byte_level())
    return lambda: llama3() | {"pre_tokenizer": steps}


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
    "o200k": unnormalized(tiny.O200K_PATTERN),
    "tekken": unnormalized(tiny.TEKKEN_PATTERN),
    "gemma": GEMMA.tokenizer_json,
    "gemma with added words": gemma_with_added_words,
    "token flags": token_flags,
    "gpt-2": split_by(tiny.byte_level(True)),
    "digit runs": split_by({"type": "Digits", "individual_digits": False}, tiny.byte_level(True)),
    "matches only": split_by(tiny.split(r" ?\p{L}+|\s+", "Removed", True), tiny.byte_level()),
    "two splits": split_by(DOTS, tiny.split(r"\p{N}{1,3}"), tiny.byte_level()),
    "dropped bytes": missing_bytes(),
    "unknown bytes": missing_bytes(unk_token="<unk>"),
    "fused unknown bytes": missing_bytes(unk_token="<unk>", fuse_unk=True),
}
BYTE_STYLES = ["SmolLM2", "qwen", "llama3", "o200k", "tekken"]
REAL_STYLES = [*BYTE_STYLES, "gemma"]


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
    assert_agrees(folder, TEXTS + RANDOM + GEMMA_TEXTS)


@pytest.mark.parametrize("folder", [*REAL_STYLES, "token flags"], indirect=True)
def test_control_tokens_in_literal_text_are_plain(folder):
    assert_agrees(folder, TEXTS + RANDOM + GEMMA_TEXTS, literal=True)
    texts = TEXTS + CONTROL
    assert tokenize(folder, texts, literal=True)["ids"] != tokenize(folder, texts)["ids"]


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
    assert_agrees(folder, [unit * 20_000 + "x" for unit in [*"aA \n1=é中", " \n", "\u0f73"]])


@pytest.mark.parametrize("folder", BYTE_STYLES, indirect=True)
def test_start_token(folder):
    assert tokenize(folder, [])["prefix"] == oracle(folder).encode("").ids


@pytest.mark.parametrize("folder", ["qwen", "gemma"], indirect=True)
def test_pieces_give_the_text_back(folder):
    texts = [unicodedata.normalize("NFC", text) for text in TEXTS + RANDOM if "▁" not in text]
    assert tokenize(folder, texts)["decoded"] == texts


def test_gguf_and_folder_agree(tmp_path):
    folder = tiny_models.write_folder(tmp_path)
    gguf = tiny_models.write_gguf(tmp_path / "tiny.gguf")
    assert tokenize(gguf, TEXTS + RANDOM) == tokenize(folder, TEXTS + RANDOM)


def write_vocabulary(path, architecture, add_keys, changes):
    writer = gguf.GGUFWriter(path, architecture)
    add_keys(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    contents = Contents(path)
    contents.settings |= {f"tokenizer.ggml.{key}": value for key, value in changes.items()}
    return contents.write(path.with_stem("changed"))


@pytest.mark.parametrize("folder", ["gemma"], indirect=True)
@pytest.mark.parametrize(
    "changes",
    [{}, {"model": "llama", "pre": "gemma4", "add_bos_token": False}],
    ids=["converter", "ollama"],
)
def test_gemma_gives_the_same_from_gguf(folder, changes):
    path = write_vocabulary(folder / "v.gguf", "gemma4", GEMMA.add_to_gguf, changes)
    for literal in (False, True):
        ours, theirs = (tokenize(model, TEXTS + GEMMA_TEXTS, literal) for model in (path, folder))
        assert (ours["ids"], ours["decoded"]) == (theirs["ids"], theirs["decoded"])
    assert ours["prefix"] == theirs["prefix"] == [GEMMA.ids["<bos>"]]
    assert ours["end_tokens"] == GEMMA.end_tokens


HARMONY_ENDS = ["<|return|>", "<|call|>", "<|eot|>"]
GLM_ENDS = ["<|user|>", "<|observation|>"]


@pytest.mark.parametrize(
    ("architecture", "name", "pattern", "ends"),
    [
        ("gpt-oss", "gpt-4o", tiny.O200K_PATTERN, HARMONY_ENDS),
        ("muse-glimmer", "llama4", tiny.O200K_PATTERN, HARMONY_ENDS),
        ("deepseek2", "glm4", tiny.GLM_PATTERN, GLM_ENDS),
        ("mistral3", "tekken", tiny.TEKKEN_PATTERN, []),
        ("mistral3", "pixtral", tiny.TEKKEN_PATTERN, []),
        ("gptoss", "default", tiny.O200K_PATTERN, HARMONY_ENDS),
        ("glm4moelite", "default", tiny.GLM_PATTERN, GLM_ENDS),
        ("mistral3", "default", tiny.TEKKEN_PATTERN, []),
    ],
    ids=lambda value: value if len(value) < 20 and isinstance(value, str) else "",
)
def test_named_pre_tokenizers(tmp_path, architecture, name, pattern, ends):
    words = [*TOKENS, tiny.spell(" Besançon")]
    control = ["<s>", "</s>", "<listed>", "<|end|>", "<|eom|>", *HARMONY_ENDS, *GLM_ENDS]
    ids = {token: number for number, token in enumerate(control, len(words))}
    document = unnormalized(pattern)()
    document["added_tokens"] = [tiny.added_token(ids[token], token) for token in control]
    (tmp_path / "tokenizer.json").write_text(json.dumps(document | {"post_processor": None}))

    def add_keys(writer):
        kinds = gguf.TokenType
        writer.add_tokenizer_model("gpt2")
        writer.add_token_list(words + control)
        writer.add_token_types([kinds.NORMAL] * len(words) + [kinds.CONTROL] * len(control))
        writer.add_token_merges([" ".join(pair) for pair in MERGES])
        writer.add_bos_token_id(ids["<s>"])
        writer.add_eos_token_id(ids["</s>"])

    changes = {"pre": name, "eos_token_ids": [ids["<listed>"]]}
    path = write_vocabulary(tmp_path / "v.gguf", architecture, add_keys, changes)
    texts, encode = (
        TEXTS + random_texts(1000, [*control, "/", "aB", "1234"]),
        oracle(tmp_path).encode,
    )
    assert_same_ids(path, texts, [encode(text).ids for text in texts])
    found = tokenize(path, [])
    assert found["end_tokens"] == [ids[token] for token in ["</s>", "<listed>", *ends]]
    assert found["prefix"] == [ids["<s>"]] * (architecture == "mistral3")
