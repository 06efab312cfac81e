"""The settings and seeded weights of a tiny Qwen3.5 vision encoder, for tiny_models."""

from dataclasses import dataclass

import numpy as np

SCOPE = "model.visual."
_GGUF_PARTS = {
    "blocks.": "v.blk.",
    "norm1": "ln1",
    "norm2": "ln2",
    "attn.qkv": "attn_qkv",
    "attn.proj": "attn_out",
    "mlp.linear_fc1": "ffn_up",
    "mlp.linear_fc2": "ffn_down",
    "patch_embed.proj": "v.patch_embd",
    "pos_embed": "v.position_embd",
    "merger.norm": "v.post_ln",
    "merger.linear_fc1": "mm.0",
    "merger.linear_fc2": "mm.2",
}


@dataclass
class Tower:
    """A token stands for 8 by 8 pixels."""

    out: int
    seed: int = 0
    layers: int = 2
    hidden: int = 48
    heads: int = 2
    feed_forward: int = 72
    patch: int = 4
    grid: int = 6
    min_pixels: int = 16 * 16
    max_pixels: int = 128 * 128

    def weights(self):
        """By their Hugging Face names, in float32."""
        hidden = self.hidden
        layer = {
            "norm1": (hidden,),
            "attn.qkv": (3 * hidden, hidden),
            "attn.proj": (hidden, hidden),
            "norm2": (hidden,),
            "mlp.linear_fc1": (self.feed_forward, hidden),
            "mlp.linear_fc2": (hidden, self.feed_forward),
        }
        shapes = {f"blocks.{i}.{name}": layer[name] for i in range(self.layers) for name in layer}
        shapes |= {
            "patch_embed.proj": (hidden, 3, 2, self.patch, self.patch),
            "merger.norm": (hidden,),
            "merger.linear_fc1": (4 * hidden, 4 * hidden),
            "merger.linear_fc2": (self.out, 4 * hidden),
        }
        normal = np.random.default_rng(self.seed).normal
        drawn = {"pos_embed.weight": normal(0, 0.5, (self.grid**2, hidden))}
        for name, shape in shapes.items():
            mean, spread = (1, 0.2) if "norm" in name else (0, 1.5 / np.prod(shape[1:]) ** 0.5)
            drawn[f"{name}.weight"] = normal(mean, spread, shape)
            drawn[f"{name}.bias"] = normal(0, 0.2, shape[0])
        return {SCOPE + name: values.astype(np.float32) for name, values in drawn.items()}

    def config(self):
        return {
            "depth": self.layers,
            "hidden_size": self.hidden,
            "num_heads": self.heads,
            "intermediate_size": self.feed_forward,
            "patch_size": self.patch,
            "num_position_embeddings": self.grid**2,
            "out_hidden_size": self.out,
            "spatial_merge_size": 2,
            "temporal_patch_size": 2,
        }

    def preprocessor(self):
        return {
            "image_processor_type": "Qwen2VLImageProcessor",
            "size": {"shortest_edge": self.min_pixels, "longest_edge": self.max_pixels},
            "patch_size": self.patch,
            "merge_size": 2,
            "temporal_patch_size": 2,
            "image_mean": [0.5, 0.25, 0.375],
            "image_std": [0.5, 0.625, 0.75],
        }

    def add_to_mmproj(self, writer):
        writer.add_string("clip.projector_type", "qwen3vl_merger")
        for key, value in {
            "block_count": self.layers,
            "attention.head_count": self.heads,
            "patch_size": self.patch,
            "spatial_merge_size": 2,
            "image_min_pixels": self.min_pixels,
            "image_max_pixels": self.max_pixels,
        }.items():
            writer.add_uint32(f"clip.vision.{key}", value)
        for key in ("image_mean", "image_std"):
            writer.add_array(f"clip.vision.{key}", self.preprocessor()[key])
        for name, values in self.weights().items():
            stored = name.removeprefix(SCOPE)
            for part, other in _GGUF_PARTS.items():
                stored = stored.replace(part, other)
            if values.ndim == 5:
                writer.add_tensor(stored, values[:, :, 0].copy())
                writer.add_tensor(f"{stored}.1", values[:, :, 1].copy())
            else:
                writer.add_tensor(stored, values)
