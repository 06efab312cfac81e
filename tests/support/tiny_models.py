"""Seeded random models that load in milliseconds, as a Hugging Face folder or a GGUF file.

    write_folder(path, "qwen3", seed=1, context=256)
    write_gguf(path / "tiny.gguf", "qwen3", seed=1, context=256)  # the same model

The architectures are llama, qwen2, qwen3 and the hybrid qwen35. Both functions take the fields of
`Model` or `Hybrid` as keywords. A byte's token id is its value, and TOKEN_IDS has the others, so
that a test can steer a reply with a logit bias.
"""

import json
from pathlib import Path

import gguf
from safetensors.numpy import save_file

from support import tiny_vocabulary
from support.tiny_weights import Hybrid, Model

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

_TEXT = """The system tells the assistant what the user wants, and the assistant answers the user.
Hello there! What is the weather in the north today? It is raining, and the rain will not stop.
def read(name): return open(name).read()  # the tool reads one file and returns the text in it
"""
_WORDS, _MERGES = tiny_vocabulary.learn(_TEXT, 61)
_CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TOKENS = _WORDS + _CONTROL
TOKEN_IDS = {token: number for number, token in enumerate(TOKENS)}
END_TOKENS = [TOKEN_IDS["<|endoftext|>"], TOKEN_IDS["<|im_end|>"]]


def _model(architecture, options):
    kind = Hybrid if architecture == "qwen35" else Model
    return kind(architecture, len(TOKENS), **{"chat_template": CHATML} | options)


def write_folder(path, architecture="llama", **options):
    """Creates the folder if need be, and returns its path."""
    model, path = _model(architecture, options), Path(path)
    path.mkdir(parents=True, exist_ok=True)
    added = [tiny_vocabulary.added_token(TOKEN_IDS[text], text) for text in _CONTROL]
    documents = {
        "config.json": model.config() | {"eos_token_id": TOKEN_IDS["<|im_end|>"]},
        "generation_config.json": {"eos_token_id": END_TOKENS, **model.sampling},
        "tokenizer.json": tiny_vocabulary.tokenizer_json(_WORDS, _MERGES, added),
        "tokenizer_config.json": {"eos_token": "<|im_end|>", "chat_template": model.chat_template},
    }
    for name, document in documents.items():
        (path / name).write_text(json.dumps(document))
    save_file(model.weights(), path / "model.safetensors", metadata={"format": "pt"})
    return path


def _add_text_assets(writer, model):
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(TOKENS)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if text in _CONTROL else kinds.NORMAL for text in TOKENS])
    writer.add_token_merges([" ".join(pair) for pair in _MERGES])
    writer.add_eos_token_id(TOKEN_IDS["<|im_end|>"])
    if model.chat_template is not None:
        writer.add_chat_template(model.chat_template)
    for name, value in model.sampling.items():
        key = {"temperature": "temp", "repetition_penalty": "penalty_repeat"}.get(name, name)
        add = writer.add_int32 if name == "top_k" else writer.add_float32
        add(f"general.sampling.{key}", value)


def write_gguf(path, architecture="llama", **options):
    """Returns the path."""
    model, path = _model(architecture, options), Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture)
    model.add_gguf_settings(writer)
    _add_text_assets(writer, model)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], model.stored_layers())
    for name, values in model.weights().items():
        stored_name = names.get_name(model.as_layers(name), try_suffixes=(".weight", ".bias"))
        writer.add_tensor(stored_name, model.converted(name, values))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
