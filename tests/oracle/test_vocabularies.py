"""Real vocabularies in GGUF files, against their published ids and against `tokenizers`."""

import json

import gguf
import pytest
import tokenizers

from support import llama_cpp, real_models, tiny_models
from support.tokenizing import TEXTS, assert_same_ids, random_texts, tokenize


def vocabulary(name):
    return llama_cpp.source() / "models" / f"ggml-vocab-{name}.gguf"


@pytest.mark.parametrize(
    "name", ["qwen2", "qwen35", "llama-bpe", "gpt-2", "starcoder", "refact", "gemma-4"]
)
def test_published_ids(name):
    path = vocabulary(name)
    separator = "\n__ggml_vocab_test__\n"
    texts = path.with_suffix(".gguf.inp").read_bytes().decode()
    texts = texts.removesuffix(separator).split(separator)
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    assert len(texts) > 40
    assert_same_ids(path, texts, [[int(word) for word in line.split()] for line in lines])


def test_llama3_starts_and_ends():
    found = tokenize(vocabulary("llama-bpe"), ["<|begin_of_text|><|end_of_text|><|eot_id|>"])
    assert found["ids"] == [[128000, 128001, 128009]]
    assert found["prefix"] == [128000]
    assert found["end_tokens"] == [128001, 128009]


def test_gemma_starts_and_ends():
    found = tokenize(vocabulary("gemma-4"), ['<bos><eos><|tool_response><turn|><|"|></s>'])
    assert found["ids"][0][:5] == [2, 1, 50, 106, 52]
    assert found["prefix"] == [2]
    assert found["end_tokens"] == [1, 50, 106]


def test_gemma_agrees_with_transformers(tmp_path):
    from transformers import GemmaTokenizer

    fields = gguf.GGUFReader(vocabulary("gemma-4")).fields
    tokens, kinds, merges = (
        fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type", "merges")
    )
    added = (gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED)
    control = {number: tokens[number] for number, kind in enumerate(kinds) if kind in added}
    theirs = GemmaTokenizer(
        vocab={token: number for number, token in enumerate(tokens)},
        merges=[tuple(merge.split(" ")) for merge in merges],
        extra_special_tokens=list(control.values()),
    )
    folder = tiny_models.write_folder(tmp_path)
    (folder / "tokenizer.json").write_text(theirs.backend_tokenizer.to_str())
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": 1}))
    fragments = [*control.values(), "▁", "> </", "</s>", "<0x0A>", "<table>", "\n" * 40]
    runs = [unit * 20_000 for unit in [*"a \n\t=中", "the cat ", "\U00040000"]]
    texts = TEXTS + random_texts(2000, fragments) + runs
    for literal in (False, True):
        expected = theirs(texts, add_special_tokens=False, split_special_tokens=literal).input_ids
        assert literal == control.keys().isdisjoint(token for ids in expected for token in ids)
        for model in (vocabulary("gemma-4"), folder):
            assert_same_ids(model, texts, expected, literal)


def test_sentencepiece_is_refused():
    with pytest.raises(AssertionError, match="SentencePiece tokenizer, which is not supported"):
        tokenize(vocabulary("llama-spm"), [])


def test_converted_smollm2(tmp_path):
    folder = real_models.smollm2()
    converted = llama_cpp.convert(folder, tmp_path / "vocabulary.gguf", "--vocab-only")
    oracle = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    texts = TEXTS + random_texts(3000, ["<|im_end|>"])
    assert_same_ids(converted, texts, [oracle.encode(text).ids for text in texts])
    ours, original = tokenize(converted, []), tokenize(folder, [])
    for key in ("prefix", "special_tokens", "chat_template"):
        assert ours[key] == original[key]
    assert set(ours["end_tokens"]) >= set(original["end_tokens"]) == {2}
