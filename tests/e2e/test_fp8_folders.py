"""An FP8 folder is the folder of its floats. tests/oracle checks the conventions themselves."""

import json
import struct

import numpy as np
import pytest
import safetensors.numpy

from support import tiny_models
from support.logits import AS_STORED, our_logits
from support.server import Server

TOKENS = list(range(40))
BLOCK = (24, 40)  # divides no matrix
# E4M3 is the highest bits of a 16-bit float that has no bit for the largest exponents.
E4M3 = (np.arange(127, dtype="<u2") << 7).view("<f2").astype(np.float32) * 256


def save(tensors, path):
    """numpy has no FP8, so bytes stand for it."""
    header, data = {}, b""
    for name, array in tensors.items():
        dtype = {"uint8": "F8_E4M3", "float32": "F32", "int64": "I64"}[array.dtype.name]
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    fp8, floats = (
        tiny_models.write_folder(tmp_path_factory.mktemp("model"), "qwen3", experts=5)
        for _ in range(2)
    )
    random = np.random.default_rng(1)
    plain = safetensors.numpy.load((floats / "model.safetensors").read_bytes())
    packed = dict(plain)
    for name in [name for name in plain if name.endswith("_proj.weight")]:
        rows, columns = plain[name].shape
        tiles = (-(-rows // BLOCK[0]), -(-columns // BLOCK[1]))
        scales = (random.uniform(0.5, 1, tiles) * plain[name].std() / 80).astype(np.float32)
        codes, signs = (random.integers(limit, size=(rows, columns)) for limit in (127, 2))
        spread = scales.repeat(BLOCK[0], 0).repeat(BLOCK[1], 1)[:rows, :columns]
        plain[name] = np.where(signs, -E4M3[codes], E4M3[codes]) * spread
        packed |= {name: (codes | signs << 7).astype(np.uint8), f"{name}_scale_inv": scales}
    assert len(packed) > len(plain)
    save(plain, floats / "model.safetensors")
    save(packed, fp8 / "model.safetensors")
    config = json.loads((fp8 / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": BLOCK}
    (fp8 / "config.json").write_text(json.dumps(config))
    return fp8, floats


@pytest.mark.parametrize("setting", [AS_STORED, "model.weights=q8", "model.weights=q4"])
def test_it_gives_the_bits_of_its_floats(folders, setting):
    fp8, floats = folders
    assert np.array_equal(our_logits(fp8, TOKENS, setting), our_logits(floats, TOKENS, setting))


def test_it_is_held_in_about_its_size_unless_the_log_says_otherwise(folders, tmp_path):
    with Server(folders[0], tmp_path) as server:
        assert "weights Q8_0" in server.log() and "FP8" not in server.log()
    with Server(folders[0], tmp_path, {"model.weights": "as-stored"}) as server:
        assert "four times their size" in server.log()
