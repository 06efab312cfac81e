"""Random blocks of every quantized type, and their values by the `gguf` package."""

import enum

import gguf
import numpy as np
import pytest

from support.gguf_files import Tensor, Type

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
