"""Seeded random models that load in milliseconds, as a Hugging Face folder or a GGUF file.

    write_folder(path, "qwen3", seed=1, context=256)
    write_gguf(path / "tiny.gguf", "qwen3", seed=1, context=256)  # the same model

The architectures are llama, qwen2, qwen3 and the hybrid qwen35; and, as folders only, those of
tiny_families. Both functions take the fields of a model's class as keywords.
 A byte's token id is its value, and TOKEN_IDS has the others, so
that a test can steer a reply with a logit bias.

With `vision=True`, a folder of qwen35 has a tiny_vision.Tower, and its GGUF file gets
"mmproj-NAME.gguf" beside it. Its template takes parts of type "image", and it has PICTURE_IDS too.
"""

import json
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

from support import tiny_vocabulary
from support.tiny_families import FAMILIES
from support.tiny_vision import Tower
from support.tiny_weights import Hybrid, Model

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

PICTURE_CHATML = CHATML.replace(
    "+ message['content'] +",
    "}}{% if message['content'] is string %}{{ message['content'] }}{% else %}"
    "{% for part in message['content'] %}"
    "{{ part['text'] if 'text' in part else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}{% endif %}{{",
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
_PICTURE_CONTROL = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
PICTURE_IDS = {token: len(TOKENS) + number for number, token in enumerate(_PICTURE_CONTROL)}


def _model(architecture, options):
    kind = FAMILIES.get(architecture, Hybrid if architecture == "qwen35" else Model)
    more, template = (len(PICTURE_IDS), PICTURE_CHATML) if options.get("vision") else (0, CHATML)
    return kind(architecture, len(TOKENS) + more, **{"chat_template": template} | options)


def _control(model):
    return (_CONTROL + _PICTURE_CONTROL)[: model.vocabulary - len(_WORDS)]


def _with_tower(model, documents, weights):
    """As the published folders are laid out."""
    tower, text = Tower(model.hidden, model.seed), documents["config.json"]
    config = {
        "architectures": [text["architectures"][0].replace("CausalLM", "ConditionalGeneration")],
        "model_type": text["model_type"].removesuffix("_text"),
        "text_config": text,
        "vision_config": tower.config(),
        "tie_word_embeddings": model.tied,
        "vision_start_token_id": PICTURE_IDS["<|vision_start|>"],
        "image_token_id": PICTURE_IDS["<|image_pad|>"],
        "vision_end_token_id": PICTURE_IDS["<|vision_end|>"],
    }
    documents |= {"config.json": config, "preprocessor_config.json": tower.preprocessor()}
    moved = {name.replace("model.", "model.language_model."): weights[name] for name in weights}
    return moved | tower.weights()


def write_folder(path, architecture="llama", **options):
    """Creates the folder if need be, and returns its path."""
    model, path = _model(architecture, options), Path(path)
    path.mkdir(parents=True, exist_ok=True)
    added = [tiny_vocabulary.added_token(*each) for each in enumerate(_control(model), len(_WORDS))]
    documents = {
        "config.json": model.config() | {"eos_token_id": TOKEN_IDS["<|im_end|>"]},
        "generation_config.json": {"eos_token_id": END_TOKENS, **model.sampling},
        "tokenizer.json": tiny_vocabulary.tokenizer_json(_WORDS, _MERGES, added),
        "tokenizer_config.json": {"eos_token": "<|im_end|>", "chat_template": model.chat_template},
    }
    weights = model.weights()
    if options.get("vision"):
        weights = _with_tower(model, documents, weights)
    for name, document in documents.items():
        (path / name).write_text(json.dumps(document))
    save_file(weights, path / "model.safetensors", metadata={"format": "pt"})
    return path


def _add_text_assets(writer, model):
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(_WORDS + _control(model))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.NORMAL] * len(_WORDS) + [kinds.CONTROL] * len(_control(model)))
    writer.add_token_merges([" ".join(pair) for pair in _MERGES])
    writer.add_eos_token_id(TOKEN_IDS["<|im_end|>"])
    if model.chat_template is not None:
        writer.add_chat_template(model.chat_template)
    for name, value in model.sampling.items():
        key = {"temperature": "temp", "repetition_penalty": "penalty_repeat"}.get(name, name)
        add = writer.add_int32 if name == "top_k" else writer.add_float32
        add(f"general.sampling.{key}", value)


def _with_stacked_experts(weights, count):
    stacked = {name: values for name, values in weights.items() if ".experts." not in name}
    for name in [name for name in weights if ".experts.0." in name]:
        each = [weights[name.replace(".experts.0.", f".experts.{i}.")] for i in range(count)]
        stacked[name.replace(".experts.0.", ".experts.")] = np.stack(each)
    return stacked


def _finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(path, architecture="llama", **options):
    """Returns the path."""
    model, path = _model(architecture, options), Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    architecture += "moe" * bool(model.experts)
    writer = gguf.GGUFWriter(path, architecture)
    model.add_gguf_settings(writer)
    _add_text_assets(writer, model)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], model.stored_layers())
    for name, values in _with_stacked_experts(model.weights(), model.experts).items():
        writer.add_tensor(model.gguf_name(name, names), model.converted(name, values))
    _finish(writer)
    if options.get("vision"):
        writer = gguf.GGUFWriter(path.with_name(f"mmproj-{path.name}"), "clip")
        Tower(model.hidden, model.seed).add_to_mmproj(writer)
        _finish(writer)
    return path
