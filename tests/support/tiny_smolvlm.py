"""A seeded random SmolVLM, as a Hugging Face folder.

A tile is 32 x 32 pixels and gives 16 tokens, and a picture is scaled to four tiles along its longer
side. The template takes a message's content only as a list of parts, as some published ones do.
"""

import json

import numpy as np
from safetensors.numpy import save_file

from support import tiny_vocabulary
from support.tiny_weights import Model

TEMPLATE = (
    "<|im_start|>{% for message in messages %}{{ message.role.capitalize() }}:"
    "{% for part in message.content %}"
    "{% if part['type'] == 'image' %}<image>"
    "{% elif part['type'] == 'text' %}{{ ' ' if loop.first and message.role != 'assistant' }}"
    "{{ part['text'] }}{% endif %}"
    "{% endfor %}{{ '<end_of_utterance>\\n' }}{% endfor %}"
    "{{ 'Assistant:' if add_generation_prompt }}"
)
TILE, TILE_TOKENS = 32, 16

# Two line breaks are one token, as in the real vocabulary.
_WORDS, _MERGES = tiny_vocabulary.learn("User\n\nAssistant\n\n", 8)
_CONTROL = [
    "<|im_start|>",
    "<end_of_utterance>",
    "<fake_token_around_image>",
    "<image>",
    "<global-img>",
    *(f"<row_{row + 1}_col_{column + 1}>" for row, column in np.ndindex(4, 4)),
]
CONTROL_IDS = {token: number for number, token in enumerate(_CONTROL, len(_WORDS))}
_HIDDEN, _FEED_FORWARD, _LAYERS, _PATCH, _MERGE = 48, 72, 2, 4, 2


def _vision_weights(out):
    layer = {
        "layer_norm1": (_HIDDEN,),
        **{f"self_attn.{name}_proj": (_HIDDEN, _HIDDEN) for name in ("q", "k", "v", "out")},
        "layer_norm2": (_HIDDEN,),
        "mlp.fc1": (_FEED_FORWARD, _HIDDEN),
        "mlp.fc2": (_HIDDEN, _FEED_FORWARD),
    }
    shapes = {f"encoder.layers.{i}.{name}": layer[name] for i in range(_LAYERS) for name in layer}
    shapes["embeddings.patch_embedding"] = (_HIDDEN, 3, _PATCH, _PATCH)
    shapes["post_layernorm"] = (_HIDDEN,)
    normal, joined = np.random.default_rng(0).normal, _HIDDEN * _MERGE**2
    positions = normal(0, 0.5, ((TILE // _PATCH) ** 2, _HIDDEN))
    drawn = {
        "vision_model.embeddings.position_embedding.weight": positions,
        "connector.modality_projection.proj.weight": normal(0, joined**-0.5, (out, joined)),
    }
    for name, shape in shapes.items():
        mean, spread = (1, 0.2) if "norm" in name else (0, 1.5 / np.prod(shape[1:]) ** 0.5)
        drawn[f"vision_model.{name}.weight"] = normal(mean, spread, shape)
        drawn[f"vision_model.{name}.bias"] = normal(0, 0.2, shape[0])
    return {f"model.{name}": values.astype(np.float32) for name, values in drawn.items()}


def write_folder(path, **preprocessor):
    """The keywords replace settings of preprocessor_config.json. Returns the path."""
    text = Model("llama", len(_WORDS) + len(_CONTROL), TEMPLATE, context=8192, head_size=32)
    added = [tiny_vocabulary.added_token(number, token) for token, number in CONTROL_IDS.items()]
    documents = {
        "config.json": {
            "architectures": ["Idefics3ForConditionalGeneration"],
            "model_type": "idefics3",
            "image_token_id": CONTROL_IDS["<image>"],
            "scale_factor": _MERGE,
            "tie_word_embeddings": False,
            "text_config": text.config() | {"pad_token_id": 0},
            "vision_config": {
                "hidden_size": _HIDDEN,
                "intermediate_size": _FEED_FORWARD,
                "num_hidden_layers": _LAYERS,
                "num_attention_heads": 2,
                "image_size": TILE,
                "patch_size": _PATCH,
                "layer_norm_eps": 1e-6,
            },
        },
        "preprocessor_config.json": {
            "image_processor_type": "Idefics3ImageProcessor",
            "image_mean": [0.5, 0.25, 0.375],
            "image_std": [0.5, 0.625, 0.75],
            "max_image_size": {"longest_edge": TILE},
            "size": {"longest_edge": 4 * TILE},
        }
        | preprocessor,
        "processor_config.json": {"image_seq_len": TILE_TOKENS},
        "tokenizer.json": tiny_vocabulary.tokenizer_json(_WORDS, _MERGES, added),
        "tokenizer_config.json": {"eos_token": "<end_of_utterance>", "chat_template": TEMPLATE},
    }
    path.mkdir(parents=True, exist_ok=True)
    for name, document in documents.items():
        (path / name).write_text(json.dumps(document))
    weights = {key.replace("model.", "model.text_model."): it for key, it in text.weights().items()}
    save_file(weights | _vision_weights(text.hidden), path / "model.safetensors", {"format": "pt"})
    return path
