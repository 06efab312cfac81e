"""Writes a GGUF file of a published model's layers, with random weights and SmolLM2's vocabulary.

It writes nonsense, at the speed of the real model. llama.cpp and ik_llama.cpp read it too.

python3 tests/bench/generate_model.py qwen3.5-0.8b OUT.gguf --type Q8_0
"""

import argparse
import json
import math
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Type = gguf.GGMLQuantizationType
Shapes = dict[str, tuple[int, ...]]

VOCABULARY_SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
DELTA_HEAD = 128
TAPS = 4
ATTENTION_INTERVAL = 4


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    hidden: int
    feed_forward: int  # of one expert, if there are any
    heads: int
    kv_heads: int
    head_size: int
    experts: int = 0
    delta_heads: int = 0


SHAPES = {
    "qwen3-0.6b": Shape("qwen3", 28, 1024, 3072, 16, 8, 128),
    "qwen3.5-0.8b": Shape("qwen35", 24, 1024, 3584, 8, 2, 256, delta_heads=16),
    # Eight of the 48 layers of Qwen3-30B-A3B.
    "qwen3-moe": Shape("qwen3moe", 8, 2048, 768, 32, 4, 128, experts=128),
}


def mixer_shapes(shape: Shape, layer: int) -> Shapes:
    if shape.delta_heads and (layer + 1) % ATTENTION_INTERVAL:
        values = shape.delta_heads * DELTA_HEAD
        return {
            "attn_qkv.weight": (3 * values, shape.hidden),
            "attn_gate.weight": (values, shape.hidden),
            "ssm_alpha.weight": (shape.delta_heads, shape.hidden),
            "ssm_beta.weight": (shape.delta_heads, shape.hidden),
            "ssm_conv1d.weight": (3 * values, TAPS),
            "ssm_a": (shape.delta_heads,),
            "ssm_dt.bias": (shape.delta_heads,),
            "ssm_norm.weight": (DELTA_HEAD,),
            "ssm_out.weight": (shape.hidden, values),
        }
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    return {
        "attn_q.weight": ((2 if shape.delta_heads else 1) * queries, shape.hidden),
        "attn_k.weight": (keys, shape.hidden),
        "attn_v.weight": (keys, shape.hidden),
        "attn_q_norm.weight": (shape.head_size,),
        "attn_k_norm.weight": (shape.head_size,),
        "attn_output.weight": (shape.hidden, queries),
    }


def tensor_shapes(shape: Shape, vocabulary: int) -> Shapes:
    shapes: Shapes = {"token_embd.weight": (vocabulary, shape.hidden)}
    stack, ending = ((shape.experts,), "_exps.weight") if shape.experts else ((), ".weight")
    for layer in range(shape.layers):
        own: Shapes = {
            "attn_norm.weight": (shape.hidden,),
            **mixer_shapes(shape, layer),
            f"{'post_attention' if shape.delta_heads else 'ffn'}_norm.weight": (shape.hidden,),
            f"ffn_gate{ending}": (*stack, shape.feed_forward, shape.hidden),
            f"ffn_up{ending}": (*stack, shape.feed_forward, shape.hidden),
            f"ffn_down{ending}": (*stack, shape.hidden, shape.feed_forward),
        }
        if shape.experts:
            own["ffn_gate_inp.weight"] = (shape.experts, shape.hidden)
        shapes |= {f"blk.{layer}.{name}": extents for name, extents in own.items()}
    shapes["output_norm.weight"] = (shape.hidden,)
    if shape.experts:
        shapes["output.weight"] = (vocabulary, shape.hidden)
    return shapes


def add_settings(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_context_length(262144 if shape.delta_heads else 40960)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e7 if shape.delta_heads else 1e6)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(8)
        writer.add_expert_feed_forward_length(shape.feed_forward)
    if shape.delta_heads:
        writer.add_full_attention_interval(ATTENTION_INTERVAL)
        writer.add_rope_dimension_count(shape.head_size // 4)
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_ssm_group_count(shape.delta_heads)
        writer.add_ssm_time_step_rank(shape.delta_heads)
        writer.add_ssm_state_size(DELTA_HEAD)
        writer.add_ssm_inner_size(shape.delta_heads * DELTA_HEAD)
        writer.add_ssm_conv_kernel(TAPS)


def add_vocabulary(writer: gguf.GGUFWriter) -> int:
    """Returns its size."""
    tokenizer, config = (
        json.loads(Path(hf_hub_download(VOCABULARY_SOURCE, name)).read_text())
        for name in ("tokenizer.json", "tokenizer_config.json")
    )
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {added["content"] for added in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if text in control else kinds.NORMAL for text in tokens])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(ids[config["bos_token"]])
    writer.add_eos_token_id(ids[config["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(config["chat_template"])
    return len(tokens)


def stays_float(name: str, extents: tuple[int, ...]) -> bool:
    return len(extents) == 1 or "conv1d" in name or "gate_inp" in name


def spread_of(name: str, columns: int) -> float:
    """Layers add little to a token's embedding, so that tokens choose different experts."""
    if name == "token_embd.weight":
        return 0.1
    return (0.02 if "down" in name or "_out" in name else 1.0) / math.sqrt(columns)


def draw_floats(
    random: np.random.Generator, name: str, extents: tuple[int, ...]
) -> NDArray[np.float32]:
    if len(extents) > 1:
        return random.normal(0, spread_of(name, extents[-1]), extents).astype(np.float32)
    return np.full(extents, -0.02 if name.endswith("ssm_a") else 1, np.float32)


def draw_blocks(
    random: np.random.Generator, kind: Type, count: int, spread: float
) -> NDArray[np.uint8]:
    """Any bytes are a valid block, once its 16-bit scales are set."""
    size = gguf.GGML_QUANT_SIZES[kind][1]
    blocks = (
        random.bit_generator.random_raw(count * size // 8 + 1)
        .view(np.uint8)[: count * size]
        .reshape(count, size)
    )
    if kind == Type.Q8_0:
        blocks[:, :2] = np.array([spread / 74], "<f2").view(np.uint8)
        return np.maximum(
            blocks.view(np.int8), -127, out=blocks.view(np.int8), where=np.arange(size) >= 2
        ).view(np.uint8)
    # Each minimum is the mean code times its scale, which centres every run of weights.
    blocks[:, :4] = np.array([spread / 168, spread / 168 * 7.5], "<f2").view(np.uint8)
    blocks[:, 8:12] = blocks[:, 4:8]
    blocks[:, 12:16] = (blocks[:, 12:16] & 15) * 17
    return np.asarray(blocks, np.uint8)


def write(path: Path, shape: Shape, kind: Type) -> None:
    writer = gguf.GGUFWriter(path, shape.architecture)
    add_settings(writer, shape)
    shapes = tensor_shapes(shape, add_vocabulary(writer))
    for name, extents in shapes.items():
        stored = Type.F32 if stays_float(name, extents) else kind
        values, size = gguf.GGML_QUANT_SIZES[stored]
        writer.add_tensor_info(
            name, extents, np.dtype(np.float32), math.prod(extents) // values * size, stored
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    random = np.random.default_rng(0)
    for name, extents in shapes.items():
        if stays_float(name, extents):
            writer.write_tensor_data(draw_floats(random, name, extents))
        else:
            count = math.prod(extents) // gguf.GGML_QUANT_SIZES[kind][0]
            writer.write_tensor_data(draw_blocks(random, kind, count, spread_of(name, extents[-1])))
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("output", type=Path)
    parser.add_argument("--type", choices=["Q8_0", "Q4_K"], default="Q8_0")
    parser.add_argument("--layers", type=int, help="in place of the shape's own number")
    options = parser.parse_args()
    shape = SHAPES[options.shape]
    kind = Type.Q8_0 if options.type == "Q8_0" else Type.Q4_K
    write(options.output, replace(shape, layers=options.layers or shape.layers), kind)


if __name__ == "__main__":
    main()
