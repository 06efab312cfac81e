"""FP8 and MXFP4 folders give the logits of the floats that transformers makes of them."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from transformers import FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from support import tiny_models
from support.logits import AS_STORED, agreement, our_logits

TOKENS = np.random.default_rng(0).integers(300, size=60).tolist()


class Twins:
    """Two folders of one model: the first is to be quantized, the second to have its floats."""

    def __init__(self, scratch, family, **options):
        self.folders = [
            tiny_models.write_folder(scratch / name, family, **options)
            for name in ("packed", "floats")
        ]
        self.floats = safetensors.torch.load((self.folders[1] / "model.safetensors").read_bytes())
        self.packed = dict(self.floats)

    def names(self, *parts):
        found = [
            name
            for name, tensor in self.floats.items()
            if tensor.ndim > 1 and "bias" not in name and any(part in name for part in parts)
        ]
        assert found
        return found

    def logits(self, quantization):
        path = self.folders[0] / "config.json"
        config = json.loads(path.read_text()) | {"quantization_config": quantization}
        path.write_text(json.dumps(config))
        for folder, tensors in zip(self.folders, (self.packed, self.floats), strict=True):
            safetensors.torch.save_file(tensors, folder / "model.safetensors")
        return [our_logits(folder, TOKENS, AS_STORED) for folder in self.folders]


def to_fp8(twins, block, ending="_scale_inv"):
    config = FineGrainedFP8Config()
    quantizer = SimpleNamespace(quantization_config=config)
    for name in twins.names("_proj"):
        config.weight_block_size = block and (block[0], block[1] or twins.floats[name].shape[-1])
        made = Fp8Quantize(quantizer).convert({name: twins.floats[name]})
        codes, scales = made[name], made[f"{name}_scale_inv"]
        twins.floats[name] = Fp8Dequantize(quantizer)._dequantize_one(codes, scales)
        twins.packed |= {name: codes, name + ending: scales}


@pytest.mark.parametrize("family", ["qwen3", "gemma4-experts"], ids=["apart", "stacked"])
@pytest.mark.parametrize("block", [(16, 32), None], ids=["blocks", "tensors"])
def test_fp8_as_transformers_saves_it(family, block, tmp_path):
    twins = Twins(tmp_path, family, experts=4)
    to_fp8(twins, block)
    assert np.array_equal(*twins.logits(FineGrainedFP8Config(weight_block_size=block).to_dict()))


def test_fp8_with_a_scale_for_each_row(tmp_path):
    twins = Twins(tmp_path, "llama")
    to_fp8(twins, (1, None), "_scale")
    weights = {"type": "float", "num_bits": 8, "symmetric": True, "strategy": "channel"}
    quantization = {
        "quant_method": "compressed-tensors",
        "format": "float-quantized",
        "config_groups": {"group_0": {"weights": weights}},
    }
    assert np.array_equal(*twins.logits(quantization))


def test_an_fp8_table_in_shards(tmp_path):
    twins = Twins(tmp_path, "qwen4")
    shards = twins.names(".shard_")
    scale = torch.tensor([twins.floats[shards[0]].abs().max() / 300], dtype=torch.bfloat16)
    for name in shards:
        twins.packed[name] = (twins.floats[name] / scale.float()).to(torch.float8_e4m3fn)
        twins.floats[name] = twins.packed[name].float() * scale.float()
        twins.packed[name.partition(".shard_")[0] + ".weight_scale"] = scale.clone()
    assert np.array_equal(*twins.logits({"quant_method": "fp8", "weight_block_size": [128, 128]}))


def test_mxfp4_experts(tmp_path, report):
    torch.manual_seed(1)
    twins = Twins(tmp_path, "gpt-oss", layers=1)
    for name in twins.names(".experts."):
        experts, columns, rows = twins.packed.pop(name).shape
        shape = (experts, rows, columns // 32)
        blocks = torch.randint(256, (*shape, 16), dtype=torch.uint8)
        exponent = 127 + int(torch.log2(twins.floats[name].std() / 3))
        scales = torch.randint(exponent - 2, exponent + 1, shape, dtype=torch.uint8)
        twins.floats[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
        twins.packed |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
    packed, floats = twins.logits({"quant_method": "mxfp4"})
    report(agreement(floats, packed))
    # Only the rounding of the products' inputs differs.
    assert 0 < agreement(floats, packed).kl < 5e-4

    # The control: each byte's two weights are swapped.
    for name in [name for name in twins.packed if name.endswith("_blocks")]:
        twins.packed[name] = twins.packed[name] >> 4 | twins.packed[name] << 4
    assert agreement(floats, twins.logits({"quant_method": "mxfp4"})[0]).kl > 0.01
