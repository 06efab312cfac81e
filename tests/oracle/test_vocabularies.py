"""Real vocabularies in GGUF files, against their published ids and against `tokenizers`."""

import pytest
import tokenizers

from support import llama_cpp, real_models
from support.tokenizing import TEXTS, assert_same_ids, random_texts, tokenize


def vocabulary(name):
    return llama_cpp.source() / "models" / f"ggml-vocab-{name}.gguf"


@pytest.mark.parametrize("name", ["qwen2", "qwen35", "llama-bpe", "gpt-2", "starcoder", "refact"])
def test_published_ids(name):
    path = vocabulary(name)
    texts = (
        path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    )
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    assert len(texts) > 40
    assert_same_ids(path, texts, [[int(word) for word in line.split()] for line in lines])


def test_llama3_starts_and_ends():
    found = tokenize(vocabulary("llama-bpe"), ["<|begin_of_text|><|end_of_text|><|eot_id|>"])
    assert found["ids"] == [[128000, 128001, 128009]]
    assert found["prefix"] == [128000]
    assert found["end_tokens"] == [128001, 128009]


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
