"""A small vocabulary in the form of Gemma 4's: BPE over characters, with byte fallback.

    vocabulary = GemmaVocabulary(text, 400)
    vocabulary.tokenizer_json()     # for a folder
    vocabulary.add_to_gguf(writer)  # as llama.cpp's converter does

A byte's fallback token has its value as its id, and the control tokens come last.
"""

import re

import gguf

from support import tiny_vocabulary

# The converter gives these the type of user-defined tokens.
MARKERS = [
    *("<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>"),
    *("<|tool_response>", "<tool_response|>", '<|"|>'),
]
CONTROL = [
    *("<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "<|turn>", "<turn|>", "<|think|>"),
    *("<|tool>", "<tool|>", "<|image>", "<|image|>", "<image|>", *MARKERS),
]


class GemmaVocabulary:
    """Learnt from `text`, with `size` tokens in all. No merge crosses the matches of `word`."""

    def __init__(self, text, size, word=r"(?s).{1,12}"):
        words = [list(found.replace(" ", "▁")) for found in re.findall(word, text)]
        characters = sorted({"▁"}.union(*words))
        alphabet = [f"<0x{byte:02X}>" for byte in range(256)] + characters
        assert len(alphabet) + len(CONTROL) <= size, "the text has too many different characters"
        tokens, self.merges = tiny_vocabulary.learn_merges(words, alphabet, size - len(CONTROL))
        self.tokens = tokens + CONTROL
        self.ids = {token: number for number, token in enumerate(self.tokens)}
        self.end_tokens = [self.ids[token] for token in ("<eos>", "<turn|>", "<|tool_response>")]

    def tokenizer_json(self):
        added = [tiny_vocabulary.added_token(self.ids[token], token) for token in CONTROL]
        document = tiny_vocabulary.tokenizer_json(self.tokens, self.merges, added)
        document["model"] |= {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
        space = {"pattern": {"String": " "}}
        unmark = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
        return document | {
            "normalizer": {"type": "Replace", "content": "▁"} | space,
            "pre_tokenizer": tiny_vocabulary.split("", "MergedWithPrevious") | space,
            "post_processor": None,
            "decoder": {
                "type": "Sequence",
                "decoders": [unmark, {"type": "ByteFallback"}, {"type": "Fuse"}],
            },
        }

    def tokenizer_config(self):
        roles = ("bos", "eos", "unk", "pad", "mask")
        return {"tokenizer_class": "GemmaTokenizer"} | {f"{r}_token": f"<{r}>" for r in roles}

    def add_to_gguf(self, writer):
        kinds = gguf.TokenType
        special = dict.fromkeys(CONTROL, kinds.CONTROL) | dict.fromkeys(MARKERS, kinds.USER_DEFINED)
        others = [special.get(token, kinds.NORMAL) for token in self.tokens[256:]]
        writer.add_tokenizer_model("gemma4")
        writer.add_token_list(self.tokens)
        writer.add_token_types([kinds.BYTE] * 256 + others)
        writer.add_token_merges([" ".join(pair) for pair in self.merges])
        writer.add_bos_token_id(self.ids["<bos>"])
        writer.add_eos_token_id(self.ids["<eos>"])
        writer.add_unk_token_id(self.ids["<unk>"])
        writer.add_pad_token_id(self.ids["<pad>"])
        writer.add_add_space_prefix(False)
        writer.add_add_bos_token(True)
