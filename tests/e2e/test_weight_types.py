"""Every way to store a model gives the logits of its plain floats. The `gguf` package decodes."""

import gguf
import numpy as np
import pytest

from support import tiny_models
from support.gguf_files import Contents, Tensor, Type
from support.logits import AS_STORED, agreement, our_logits
from support.weight_types import decoded, every_type, random_blocks

TABLE, HEAD = "token_embd.weight", "output.weight"
# The last token is stepped alone, as in decoding.
TOKENS = [*range(len(tiny_models.TOKENS)), 0]
ISAS = ["auto", "portable"]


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
