"""Seeded random models that load in milliseconds, as a Hugging Face folder or a GGUF file.

    write_folder(path, "qwen3", seed=1, context=256)
    write_gguf(path / "tiny.gguf", "qwen3", seed=1, context=256)  # the same model

Both take the fields of `Model` as keywords. A byte's token id is its value, and TOKEN_IDS has the
others, so that a test can steer a reply with a logit bias.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

from support import tiny_vocabulary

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

_CLASSES = {"llama": "LlamaForCausalLM", "qwen2": "Qwen2ForCausalLM", "qwen3": "Qwen3ForCausalLM"}
_ROPE_BASE = 10000.0
_EPSILON = 1e-5


@dataclass
class Model:
    architecture: str = "llama"
    seed: int = 0
    context: int = 2048
    layers: int = 2
    hidden: int = 64
    feed_forward: int = 128
    heads: int = 4
    kv_heads: int = 2
    head_size: int = 16
    tied: bool = False
    chat_template: str | None = CHATML
    sampling: dict = field(
        default_factory=dict
    )  # temperature, top_k, top_p, min_p, repetition_penalty

    def shapes(self):
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        layer = {
            "input_layernorm.weight": (self.hidden,),
            "self_attn.q_proj.weight": (queries, self.hidden),
            "self_attn.k_proj.weight": (keys, self.hidden),
            "self_attn.v_proj.weight": (keys, self.hidden),
            "self_attn.o_proj.weight": (self.hidden, queries),
            "post_attention_layernorm.weight": (self.hidden,),
            "mlp.gate_proj.weight": (self.feed_forward, self.hidden),
            "mlp.up_proj.weight": (self.feed_forward, self.hidden),
            "mlp.down_proj.weight": (self.hidden, self.feed_forward),
        }
        if self.architecture == "qwen2":
            widths = {"q": queries, "k": keys, "v": keys}
            layer |= {f"self_attn.{part}_proj.bias": (width,) for part, width in widths.items()}
        if self.architecture == "qwen3":
            layer |= {f"self_attn.{part}_norm.weight": (self.head_size,) for part in "qk"}
        shapes = {"model.embed_tokens.weight": (len(TOKENS), self.hidden)}
        for index in range(self.layers):
            shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
        shapes["model.norm.weight"] = (self.hidden,)
        if not self.tied:
            shapes["lm_head.weight"] = (len(TOKENS), self.hidden)
        return shapes

    def weights(self):
        """By their Hugging Face names, in float32."""
        random = np.random.default_rng(self.seed)
        weights = {}
        for name, shape in self.shapes().items():
            mean = 1 if name.endswith("norm.weight") else 0
            spread = 0.2 if len(shape) == 1 else 1.5 / np.sqrt(shape[1])
            weights[name] = random.normal(mean, spread, shape).astype(np.float32)
        return weights

    def config(self):
        return {
            "architectures": [_CLASSES[self.architecture]],
            "model_type": self.architecture,
            "vocab_size": len(TOKENS),
            "max_position_embeddings": self.context,
            "num_hidden_layers": self.layers,
            "hidden_size": self.hidden,
            "intermediate_size": self.feed_forward,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_size,
            "hidden_act": "silu",
            "rms_norm_eps": _EPSILON,
            "rope_theta": _ROPE_BASE,
            "tie_word_embeddings": self.tied,
            "eos_token_id": TOKEN_IDS["<|im_end|>"],
            "torch_dtype": "float32",
        }


def write_folder(path, architecture="llama", **options):
    """Creates the folder if need be, and returns its path."""
    model, path = Model(architecture, **options), Path(path)
    path.mkdir(parents=True, exist_ok=True)
    added = [tiny_vocabulary.added_token(TOKEN_IDS[text], text) for text in _CONTROL]
    documents = {
        "config.json": model.config(),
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
    model, path = Model(architecture, **options), Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(model.context)
    writer.add_block_count(model.layers)
    writer.add_embedding_length(model.hidden)
    writer.add_feed_forward_length(model.feed_forward)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.kv_heads)
    writer.add_key_length(model.head_size)
    writer.add_value_length(model.head_size)
    writer.add_layer_norm_rms_eps(_EPSILON)
    writer.add_rope_freq_base(_ROPE_BASE)
    _add_text_assets(writer, model)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], model.layers)
    for name, values in model.weights().items():
        stored = values
        if architecture == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
            # This architecture's GGUF files rotate neighbouring rows of a head, not its halves.
            halves = values.reshape(-1, 2, model.head_size // 2, model.hidden)
            stored = halves.swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
