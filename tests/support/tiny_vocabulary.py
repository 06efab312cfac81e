"""Small BPE vocabularies, learnt from a text, in the layout of real ones."""

import re
from collections import Counter
from itertools import pairwise

QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
GLM_PATTERN = QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
_CAPITAL, _SMALL = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def _cased_pattern(ending, digits):
    words = [f"{_CAPITAL}*{_SMALL}+", f"{_CAPITAL}+{_SMALL}*"]
    words = [r"[^\r\n\p{L}\p{N}]?" + word + ending for word in words]
    return "|".join([*words, digits, r" ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"])


TEKKEN_PATTERN = _cased_pattern("", r"\p{N}")
O200K_PATTERN = _cased_pattern("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", r"\p{N}{1,3}")

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
ALPHABET = [chr(byte if byte in _VISIBLE else 256 + _HIDDEN.index(byte)) for byte in range(256)]


def spell(text):
    """Text as a vocabulary spells it: one visible character for each byte."""
    return "".join(ALPHABET[byte] for byte in text.encode())


def _merged(word, pair):
    result = []
    for symbol in word:
        if result and (result[-1], symbol) == pair:
            result[-1] += symbol
        else:
            result.append(symbol)
    return result


def learn(text, count, word=r" ?\w+|\W+"):
    """Returns (tokens, merges): the 256 bytes, whose ids are their values, and `count` more."""
    words = [list(spell(found)) for found in re.findall(word, text)]
    return learn_merges(words, ALPHABET, 256 + count)


def learn_merges(words, alphabet, size):
    """Returns (tokens, merges): the `alphabet`, and what merges add until there are `size`."""
    tokens, merges = list(alphabet), []
    while len(tokens) < size:
        [(pair, _)] = Counter(pair for symbols in words for pair in pairwise(symbols)).most_common(
            1
        )
        merges.append(pair)
        if "".join(pair) not in tokens:
            tokens.append("".join(pair))
        words = [_merged(symbols, pair) for symbols in words]
    return tokens, merges


def added_token(number, content, special=True, **flags):
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {"id": number, "content": content, **plain, "special": special, **flags}


def byte_level(use_regex=False):
    return {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": use_regex,
    }


def split(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def pre_tokenizers(*steps):
    return {"type": "Sequence", "pretokenizers": list(steps)}


def tokenizer_json(tokens, merges, added):
    """The contents of a tokenizer.json like Qwen's."""
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added,
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": pre_tokenizers(split(QWEN_PATTERN), byte_level()),
        "post_processor": byte_level(),
        "decoder": byte_level(),
        "model": {
            "type": "BPE",
            "dropout": None,
            "unk_token": None,
            "continuing_subword_prefix": "",
            "end_of_word_suffix": "",
            "fuse_unk": False,
            "byte_fallback": False,
            "ignore_merges": False,
            "vocab": {token: number for number, token in enumerate(tokens)},
            "merges": [list(pair) for pair in merges],
        },
    }
