"""Every way to store a model gives the logits of its plain floats. The `gguf` package decodes."""

import enum

import gguf
import numpy as np
import pytest

from support import tiny_models
from support.gguf_files import Contents, Tensor, Type
from support.logits import AS_STORED, agreement, our_logits

# Where each type's block has its f16 scales. All its other bytes may hold anything.
SCALE_OFFSETS = {
    "Q4_0": [0],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "Q4_1": [0, 2],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
    "IQ3_XXS": [0],
    "IQ3_S": [0],
    "IQ2_S": [0],
    "IQ2_XS": [0],
    "IQ2_XXS": [0],
    "IQ1_S": [0],
    "IQ1_M": [48],  # in the highest nibbles of the four words from there on
    "Q2_0": [0],
    "MXFP4": [0],  # a power of two, in one byte
}
TABLE, HEAD = "token_embd.weight", "output.weight"
# The last token is stepped alone, as in decoding.
TOKENS = [*range(len(tiny_models.TOKENS)), 0]
ISAS = ["auto", "portable"]
# The gguf package does not know this one yet. Its number and layout are those of llama.cpp.
Q2_0 = enum.IntEnum("NewerType", {"Q2_0": 42}).Q2_0
gguf.GGML_QUANT_SIZES[Q2_0] = (64, 18)
every_type = pytest.mark.parametrize(
    "kind", [Q2_0 if name == "Q2_0" else Type[name] for name in SCALE_OFFSETS], ids=SCALE_OFFSETS
)


def decoded(tensor):
    if tensor.type != Q2_0:
        return Tensor(gguf.dequantize(*tensor))
    blocks = tensor.data.reshape(-1, 18)
    codes = (blocks[:, 2:, None] >> np.array([0, 2, 4, 6]) & 3).reshape(-1, 64)
    values = (codes - 1) * blocks[:, :2].copy().view("<f2")
    return Tensor(values.astype(np.float32).reshape(len(tensor.data), -1))


def put_scales(kind, blocks, offset, scales):
    halves = scales.astype("<f2")
    if kind == Type.MXFP4:
        blocks[..., offset] = np.round(np.log2(np.abs(scales[..., 0]))) + 127
    elif kind == Type.IQ1_M:
        nibbles = halves.view("<u2") >> np.array([0, 4, 8, 12]) & 15
        blocks[..., offset + 1 :: 2] = blocks[..., offset + 1 :: 2] & 15 | nibbles << 4
    else:
        blocks[..., offset : offset + 2] = halves.view(np.uint8)


def random_blocks(random, kind, shape):
    """A matrix whose weights are about as large as those of the tiny models."""
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    rows, columns = shape
    blocks = random.integers(0, 256, (rows, columns // block_values, block_bytes), np.uint8)
    signed_shape = (*blocks.shape[:2], len(SCALE_OFFSETS[kind.name]))
    scales = random.uniform(0.5, 1, signed_shape) * random.choice([-1, 1], signed_shape)

    def scaled(factor):
        for index, offset in enumerate(SCALE_OFFSETS[kind.name]):
            put_scales(kind, blocks, offset, factor * scales[..., index, None])
        return Tensor(blocks.reshape(rows, -1), kind)

    return scaled(1 / np.sqrt(columns) / decoded(scaled(1)).data.std())


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture
def model(tmp_path):
    sizes = {"layers": 1, "hidden": 512, "feed_forward": 256, "head_size": 64}
    return Contents(tiny_models.write_gguf(tmp_path / "floats.gguf", "qwen3", **sizes))


@pytest.fixture
def logits(tmp_path):
    def run(model, changed=None, isa="auto"):
        model.tensors |= changed or {}
        path = model.write(tmp_path / "changed.gguf")
        return our_logits(path, TOKENS, AS_STORED, f"plugin.cpu.isa={isa}")

    return run


@every_type
def test_embeddings_are_decoded_exactly(kind, model, logits, random):
    table = random_blocks(random, kind, model.tensors[TABLE].data.shape)
    assert np.array_equal(logits(model, {TABLE: table}), logits(model, {TABLE: decoded(table)}))


def feed_the_head_whole_numbers(model, random):
    """Products round their input to 8 bits a block, which loses nothing of such rows."""
    rows = random.integers(-127, 128, model.tensors[TABLE].data.shape).astype(np.float32)
    rows[:, ::32] = 127
    model.tensors[TABLE] = Tensor(rows)
    model.tensors["output_norm.weight"].data.fill(1)
    for name in ("blk.0.attn_output.weight", "blk.0.ffn_down.weight"):
        model.tensors[name].data.fill(0)
    return (rows / np.sqrt(np.mean(rows.astype(np.float64) ** 2, axis=1, keepdims=True)))[TOKENS]


@every_type
@pytest.mark.parametrize("isa", ISAS)
def test_products_miss_no_bit(kind, isa, model, logits, random):
    tolerance = 1e-5
    inputs = feed_the_head_whole_numbers(model, random)
    head = random_blocks(random, kind, model.tensors[HEAD].data.shape)
    ours = logits(model, {HEAD: head}, isa)
    assert np.abs(ours - inputs @ decoded(head).data.T).max() < tolerance

    # The control: each row has the lowest bit of another of a block's bytes wrong.
    wrong = Tensor(head.data.copy(), kind)
    rows = np.arange(len(wrong.data))
    wrong.data[rows, rows % gguf.GGML_QUANT_SIZES[kind][1]] ^= 1
    matters = (decoded(wrong).data != decoded(head).data).any(axis=1)
    errors = np.abs(ours - inputs @ decoded(wrong).data.T).max(axis=0)
    assert matters.mean() > 0.9
    assert errors[matters].min() > tolerance


@every_type
def test_a_model_of_quantized_matrices(kind, model, logits, random):
    shapes = {name: t.data.shape for name, t in model.tensors.items() if t.data.ndim == 2}
    blocks = {name: random_blocks(random, kind, shape) for name, shape in shapes.items()}
    floats = {name: decoded(tensor) for name, tensor in blocks.items()}
    # Only the rounding of the products' inputs differs.
    assert 0 < agreement(logits(model, floats), logits(model, blocks)).kl < 5e-4


@pytest.mark.parametrize("kind", [Type.F16, Type.BF16], ids=["F16", "BF16"])
def test_floats_of_16_bits(kind, model, logits):
    matrices = {name: t.data for name, t in model.tensors.items() if t.data.ndim == 2}
    short = {name: Tensor(gguf.quantize(data, kind), kind) for name, data in matrices.items()}
    floats = {name: decoded(tensor) for name, tensor in short.items()}
    assert np.array_equal(logits(model, short), logits(model, floats))


@pytest.mark.parametrize(
    ("architecture", "whole", "parts"),
    [
        ("llama", "attn_qkv", "attn_q attn_k attn_v"),
        ("qwen2", "attn_qkv", "attn_q attn_k attn_v"),
        ("qwen3", "attn_qkv", "attn_q attn_k attn_v"),
        ("qwen35", "attn_qkv", "attn_q attn_k attn_v"),
        ("qwen35", "attn_qkv_gate", "attn_qkv attn_gate"),
        ("qwen35", "ssm_beta_alpha", "ssm_beta ssm_alpha"),
    ],
)
def test_fused_matrices(architecture, whole, parts, logits, tmp_path):
    model = Contents(tiny_models.write_gguf(tmp_path / "apart.gguf", architecture))
    apart = logits(model)
    model.fuse(whole, *parts.split())
    assert np.array_equal(logits(model), apart)


@pytest.mark.parametrize(
    ("architecture", "experts"),
    [("llama", 0), ("qwen2", 0), ("qwen3", 0), ("qwen35", 0), ("qwen3", 5), ("qwen35", 5)],
)
def test_a_folder_and_its_gguf_file(architecture, experts, logits, tmp_path):
    folder = tiny_models.write_folder(tmp_path / "folder", architecture, experts=experts)
    file = Contents(tiny_models.write_gguf(tmp_path / "file.gguf", architecture, experts=experts))
    assert agreement(our_logits(folder, TOKENS, AS_STORED), logits(file)).kl < 1e-6


def test_the_tiny_hybrid_remembers_far_back(tmp_path):
    """Or the cache's tests could lose its state unnoticed. This one has no attention at all."""
    folder = tiny_models.write_folder(tmp_path / "model", "qwen35", layers=1)
    first, second = (our_logits(folder, [start] * 8 + TOKENS)[-1] for start in (1, 2))
    assert np.abs(first - second).max() > 1e-4
