"""A tiny BERT with seeded weights, as a sentence-transformers folder or a GGUF file, and what it
should give, in numpy. tests/oracle holds that to transformers."""

import json
import math
import string

import gguf
import numpy as np
import safetensors.numpy

from support.tiny_vocabulary import added_token

WIDTH, HEADS, LAYERS, POSITIONS = 64, 2, 2, 96
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
FLAGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}
# A folder's names, and a GGUF file's.
_EMBEDDINGS = {
    "word_embeddings": "token_embd",
    "position_embeddings": "position_embd",
    "token_type_embeddings": "token_types",
    "LayerNorm": "token_embd_norm",
}
_LAYER = {
    "attention.self.query": "attn_q",
    "attention.self.key": "attn_k",
    "attention.self.value": "attn_v",
    "attention.output.dense": "attn_output",
    "attention.output.LayerNorm": "attn_output_norm",
    "intermediate.dense": "ffn_up",
    "output.dense": "ffn_down",
    "output.LayerNorm": "layer_output_norm",
}


def vocabulary(characters="", cased=False):
    """As in BERT's own, [CLS] is 101."""
    letters = string.ascii_letters if cased else string.ascii_lowercase
    single = list(dict.fromkeys(letters + string.digits + string.punctuation + characters))
    words = ["the", "then", "hello", "world", "un", "##ing", "##the", "##llo", "##12"]
    unused = [f"[unused{number}]" for number in range(99)]
    return [SPECIAL[0], *unused, *SPECIAL[1:], *single, *(f"##{it}" for it in single), *words]


def tokenizer_json(tokens, cased=False):
    def special(name):
        return {"SpecialToken": {"id": name, "type_id": 0}}

    single = [special("[CLS]"), {"Sequence": {"id": "A", "type_id": 0}}, special("[SEP]")]
    return {
        "version": "1.0",
        "added_tokens": [added_token(tokens.index(name), name) for name in SPECIAL],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": not cased,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {
                name: {"id": name, "ids": [tokens.index(name)], "tokens": [name]}
                for name in ("[CLS]", "[SEP]")
            },
        },
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: number for number, token in enumerate(tokens)},
        },
    }


def weights(token_count=None):
    draw = np.random.default_rng(0)
    shapes = {
        "embeddings.word_embeddings": (token_count or len(vocabulary()), WIDTH),
        "embeddings.position_embeddings": (POSITIONS, WIDTH),
        "embeddings.token_type_embeddings": (2, WIDTH),
        "embeddings.LayerNorm": (WIDTH,),
        "pooler.dense": (WIDTH, WIDTH),
    }
    others = {"intermediate.dense": (2 * WIDTH, WIDTH), "output.dense": (WIDTH, 2 * WIDTH)}
    for layer in range(LAYERS):
        for name in _LAYER:
            usual = (WIDTH,) if name.endswith("Norm") else (WIDTH, WIDTH)
            shapes[f"encoder.layer.{layer}.{name}"] = others.get(name, usual)
    tensors = {}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = draw.normal(len(shape) == 1, 0.15, shape)
        if not name.endswith("_embeddings"):
            tensors[f"{name}.bias"] = draw.normal(0, 0.1, shape[0])
    return {name: values.astype(np.float32) for name, values in tensors.items()}


def modules(*names):
    return [
        {"path": f"{index}_{name}" * (index > 0), "type": f"sentence_transformers.models.{name}"}
        for index, name in enumerate(names)
    ]


def write_folder(folder, pooling=("mean",), normalize=True, tokens=None, cased=False, files=None):
    """`files` adds to or replaces the usual ones, by name; None leaves one out."""
    tokens = tokens or vocabulary(cased=cased)
    flags = {f"pooling_mode_{flag}": mode in pooling for mode, flag in FLAGS.items()}
    usual = {
        "config.json": {
            "model_type": "bert",
            "architectures": ["BertModel"],
            "vocab_size": len(tokens),
            "hidden_size": WIDTH,
            "intermediate_size": 2 * WIDTH,
            "num_attention_heads": HEADS,
            "num_hidden_layers": LAYERS,
            "max_position_embeddings": POSITIONS,
            "layer_norm_eps": 1e-12,
            "hidden_act": "gelu",
        },
        "tokenizer.json": tokenizer_json(tokens, cased),
        "modules.json": modules("Transformer", "Pooling", *["Normalize"] * normalize),
        "1_Pooling/config.json": {"word_embedding_dimension": WIDTH, **flags},
        "sentence_bert_config.json": {"max_seq_length": POSITIONS // 2, "do_lower_case": False},
        "model.safetensors": weights(len(tokens)),
    }
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    for name, content in (usual | (files or {})).items():
        if name == "model.safetensors":
            safetensors.numpy.save_file(content, folder / name)
        elif isinstance(content, dict):
            (folder / name).write_text(json.dumps(usual.get(name, {}) | content))
        elif content is not None:
            text = content if isinstance(content, str) else json.dumps(content)
            (folder / name).write_bytes(text.encode())
    return folder


def write_gguf(path, pooling_type=1, tokens=None, lowercase=None):
    tokens = tokens or vocabulary()
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_eps(1e-12)
    writer.add_causal_attention(False)
    if pooling_type is not None:
        writer.add_uint32("bert.pooling_type", pooling_type)
    if lowercase is not None:
        writer.add_bool("tokenizer.ggml.normalizer.lowercase", lowercase)
    writer.add_tokenizer_model("bert")
    writer.add_token_list(
        [it if it in SPECIAL else it[2:] if it.startswith("##") else f"▁{it}" for it in tokens]
    )
    writer.add_token_types([3 if it in SPECIAL else 1 for it in tokens])
    names = {f"embeddings.{name}": own for name, own in _EMBEDDINGS.items()}
    for layer in range(LAYERS):
        names |= {f"encoder.layer.{layer}.{it}": f"blk.{layer}.{own}" for it, own in _LAYER.items()}
    for name, values in weights(len(tokens)).items():
        stem, ending = name.rsplit(".", 1)
        if stem in names:
            writer.add_tensor(f"{names[stem]}.{ending}", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def rows_for(ids):
    """The last layer's row for each token."""
    tensors = weights()

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(x, name):
        standard = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return standard * tensors[f"{name}.LayerNorm.weight"] + tensors[f"{name}.LayerNorm.bias"]

    word, place, segment = (tensors[f"embeddings.{it}.weight"] for it in list(_EMBEDDINGS)[:3])
    x = norm(word[ids].astype(float) + place[: len(ids)] + segment[0], "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        q, k, v = (
            linear(x, f"{layer}.attention.self.{it}").reshape(len(ids), HEADS, -1).swapaxes(0, 1)
            for it in ("query", "key", "value")
        )
        shares = np.exp(q @ k.swapaxes(1, 2) / math.sqrt(WIDTH / HEADS))
        mixed = (shares / shares.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(len(ids), -1)
        x = norm(x + linear(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        up = linear(x, f"{layer}.intermediate.dense")
        up *= (1 + np.vectorize(math.erf)(up / math.sqrt(2))) / 2
        x = norm(x + linear(up, f"{layer}.output.dense"), f"{layer}.output")
    return x


def pooled(rows, pooling=("mean",), normalize=True):
    by_mode = {
        "cls": rows[0],
        "max": rows.max(0),
        "mean": rows.mean(0),
        "mean_sqrt_len_tokens": rows.sum(0) / math.sqrt(len(rows)),
        "weightedmean": np.average(rows, 0, np.arange(len(rows)) + 1),
        "lasttoken": rows[-1],
    }
    joined = np.concatenate([by_mode[mode] for mode in pooling])
    return joined / np.linalg.norm(joined) if normalize else joined


def embed(server, texts, **options):
    """Through the official client, which asks for base64 unless it is told otherwise."""
    reply = server.client.embeddings.create(**{"model": "any", "input": texts} | options)
    assert [item.index for item in reply.data] == list(range(len(reply.data)))
    return np.array([item.embedding for item in reply.data], np.float32)
