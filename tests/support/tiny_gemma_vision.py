"""A seeded random Gemma 4 that sees pictures, as a Hugging Face folder.

It has the vocabulary and the template of tiny_models, with Gemma's marks for a picture. A token
stands for 12 x 12 pixels, and a picture has up to 280.
"""

import json

import numpy as np
from safetensors.numpy import save_file

from support import tiny_models, tiny_vocabulary
from support.tiny_families import FAMILIES

MARKS = {
    token: number
    for number, token in enumerate(["<|image>", "<|image|>", "<image|>"], len(tiny_models.TOKENS))
}
TEMPLATE = tiny_models.PICTURE_CHATML.replace("".join(tiny_models.PICTURE_IDS), "<|image|>")
PATCH, MERGE = 4, 3
_POSITIONS = 1700
# As in the published models: the text model, and what its vision encoder has.
FORMS = {
    "dense": ("gemma4", {"standardize": True, "head_dim": 72}),
    "e": ("gemma4-e", {"use_clipped_linears": True, "head_dim": 64}),
    "unified": ("gemma4", None),
}


def _tower(random, settings):
    """Returns the config, the weights and the width."""
    hidden, inner = 2 * settings["head_dim"], 96
    drawn = {
        "patch_embedder.input_proj.weight": random.normal(0, 0.3, (hidden, 3 * PATCH**2)),
        "patch_embedder.position_embedding_table": random.normal(0, 0.3, (2, _POSITIONS, hidden)),
    }
    linears = {f"self_attn.{part}_proj": (hidden, hidden) for part in "qkvo"} | {
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    for scope in ("encoder.layers.0.", "encoder.layers.1."):
        for name in ("input", "post_attention", "pre_feedforward", "post_feedforward"):
            drawn[f"{scope}{name}_layernorm.weight"] = random.normal(1, 0.2, hidden)
        for part in "qk":  # attention has no scale of its own
            drawn[f"{scope}self_attn.{part}_norm.weight"] = random.normal(0.6, 0.1, hidden // 2)
        for name, shape in linears.items():
            drawn[f"{scope}{name}.linear.weight"] = random.normal(0, shape[1] ** -0.5, shape)
            for side in ("input", "output") if settings.get("use_clipped_linears") else ():
                drawn[f"{scope}{name}.{side}_min"] = -random.uniform(0.5, 2)
                drawn[f"{scope}{name}.{side}_max"] = random.uniform(0.5, 2)
    if settings.get("use_clipped_linears"):
        drawn["encoder.layers.1.mlp.up_proj.input_max"] = np.inf
    if settings.get("standardize"):
        drawn |= {"std_bias": random.normal(0, 5, hidden), "std_scale": random.random(hidden)}
    config = settings | {
        "hidden_size": hidden,
        "intermediate_size": inner,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "position_embedding_size": _POSITIONS,
        "rope_parameters": {"rope_type": "default", "rope_theta": 100.0},
    }
    return config, {f"vision_tower.{name}": drawn[name] for name in drawn}, hidden


def _embedder(random):
    """Likewise for a unified model."""
    pixels, hidden = 3 * (PATCH * MERGE) ** 2, 96
    drawn = {
        "patch_dense.weight": random.normal(0, pixels**-0.5, (hidden, pixels)),
        "patch_dense.bias": random.normal(0, 0.2, hidden),
        "pos_embedding": random.normal(0, 0.5, (_POSITIONS, 2, hidden)),
    }
    for name, width in {"patch_ln1": pixels, "patch_ln2": hidden, "pos_norm": hidden}.items():
        drawn[f"{name}.weight"] = random.normal(1, 0.2, width)
        drawn[f"{name}.bias"] = random.normal(0, 0.2, width)
    config = {"mm_embed_dim": hidden, "output_proj_dims": hidden, "mm_posemb_size": _POSITIONS}
    return config, {f"vision_embedder.{name}": drawn[name] for name in drawn}, hidden


def write_folder(path, form="dense", **options):
    """The keywords are the text model's fields. Returns the path."""
    family, tower = FORMS[form]
    text = FAMILIES[family](family, len(tiny_models.TOKENS) + len(MARKS), TEMPLATE, **options)
    random = np.random.default_rng(text.seed)
    vision, weights, width = _tower(random, tower) if tower else _embedder(random)
    projection = random.normal(0, 1.5 * width**-0.5, (text.hidden, width))
    weights["embed_vision.embedding_projection.weight"] = projection
    weights = {f"model.{name}": np.array(weights[name], np.float32) for name in weights}
    weights |= {
        name.replace("model.", "model.language_model.", 1): values
        for name, values in text.weights().items()
    }

    kind, name = ("gemma4", "Gemma4") if tower else ("gemma4_unified", "Gemma4Unified")
    sizes = {"patch_size": PATCH, "pooling_kernel_size": MERGE}
    config = {
        "architectures": [f"{name}ForConditionalGeneration"],
        "model_type": kind,
        "image_token_id": MARKS["<|image|>"],
        "tie_word_embeddings": text.tied,
        "vision_config": vision | sizes,
        "audio_config": None if tower else {"audio_embed_dim": 32},
        "text_config": text.config()
        | {
            "model_type": f"{kind}_text",
            "pad_token_id": 0,
            "use_bidirectional_attention": None if form == "e" else "vision",
        },
    }
    del config["text_config"]["architectures"]
    processor = sizes | {"max_soft_tokens": 280, "image_mean": [0.0] * 3, "image_std": [1.0] * 3}

    path = tiny_models.write_folder(path, chat_template=TEMPLATE)
    tokenizer = json.loads((path / "tokenizer.json").read_text())
    tokenizer["added_tokens"] += [tiny_vocabulary.added_token(MARKS[mark], mark) for mark in MARKS]
    for file, document in {
        "config.json": config,
        "processor_config.json": {"image_processor": processor},
        "tokenizer.json": tokenizer,
    }.items():
        (path / file).write_text(json.dumps(document))
    save_file(weights, path / "model.safetensors", {"format": "pt"})
    return path
