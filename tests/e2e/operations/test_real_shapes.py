"""The plan for published shapes, through the real families and the cpu backend's footprint.

The weights are holes in a sparse file, and the devices are tests/support/plugins/card. The
expected figures come from the shapes alone.
"""

import json
import math
import struct
from dataclasses import dataclass

import pytest

from support import tiny_models
from support.doctor import GIB, MIB, doctor, found, on_a_card, parts
from support.tiny_weights import Hybrid, Model


@dataclass
class Experts(Model):
    def layer_shapes(self, layer):
        shapes = super().layer_shapes(layer)
        for name in ("gate_proj", "up_proj", "down_proj"):
            shape = shapes.pop(f"mlp.{name}.weight")
            shapes |= {f"mlp.experts.{expert}.{name}.weight": shape for expert in range(128)}
        return shapes | {"mlp.gate.weight": (128, self.hidden)}

    def config(self):
        return super().config() | {
            "model_type": "qwen3_moe",
            "num_experts": 128,
            "num_experts_per_tok": 8,
            "moe_intermediate_size": self.feed_forward,
            "intermediate_size": 6144,
            "norm_topk_prob": True,
        }


# fmt: off
QWEN35_27B = Hybrid(
    "qwen35", 248320, None, context=262144, layers=64, hidden=5120, feed_forward=17408, heads=24,
    kv_heads=4, head_size=256, attention_interval=4, key_heads=16, value_heads=48, key_size=128,
    value_size=128,
)
QWEN3_30B_A3B = Experts(
    "qwen3", 151936, None, context=40960, layers=48, hidden=2048, feed_forward=768, heads=32,
    kv_heads=4, head_size=128,
)
QWEN3_06B = Model(
    "qwen3", 151936, None, context=40960, layers=28, hidden=1024, feed_forward=3072, heads=16,
    kv_heads=8, head_size=128, tied=True,
)
# fmt: on


@dataclass
class Expected:
    model: Model
    parameters: float
    token_bytes: int
    state_bytes: int

    def weight_bytes(self):
        """Q4_0 has 32 values in 18 bytes. The embeddings and the head are Q8_0, in 34."""
        outer = 2 * self.model.vocabulary * self.model.hidden
        return (self.parameters - outer) * 18 / 32 + outer * 34 / 32


# Keys and values in 16 bits for each attention layer. For each delta net, in 32 bits, a matrix a
# value head and three earlier rows of the convolution.
HYBRID = Expected(
    QWEN35_27B, 26.9e9, 16 * 2 * 4 * 256 * 2, 48 * (48 * 128 * 128 + 3 * (32 + 48) * 128) * 4
)
EXPERTS = Expected(QWEN3_30B_A3B, 30.5e9, 48 * 2 * 4 * 128 * 2, 0)
both = pytest.mark.parametrize("it", [HYBRID, EXPERTS], ids=["27B-hybrid", "30B-experts"])

# Without allow_over_limit, a limit beyond this machine's own memory would be refused.
ANYWHERE = {"model.weights": "q4", "memory.allow_over_limit": True}
CARD = ANYWHERE | on_a_card("24G") | {"memory.limit": int(0.7 * 32 * GIB)}
MAC = ANYWHERE | on_a_card("36G", unified=True) | {"memory.limit": int(0.7 * 48 * GIB)}


def examine(tmp_path, model, settings):
    folder = tiny_models.write_folder(tmp_path / "model")
    (folder / "config.json").write_text(json.dumps(model.config()))
    header, end = {}, 0
    for name, shape in model.shapes().items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)
    try:
        return doctor(tmp_path, folder, settings=settings)
    finally:
        (folder / "model.safetensors").unlink()


def checked_plan(tmp_path, it, settings):
    report = examine(tmp_path, it.model, settings)
    assert report["ok"], found(report, "failure")
    plan, (host, device) = report["memory"]["plan"], report["memory"]["accounts"]
    assert (plan["token_bytes"], plan["state_bytes"]) == (it.token_bytes, it.state_bytes)
    held = parts(device)
    assert held["weights"] == pytest.approx(it.weight_bytes(), rel=0.01)
    assert held.get("running states", 0) == 4 * it.state_bytes
    pool = (plan["live_tokens"] + plan["cache_tokens"]) * it.token_bytes
    assert held["memory.live"] + held.get("memory.cache", 0) == pool
    assert held["scratch"] < GIB
    assert host["total"] <= host["limit"] and device["total"] <= device["limit"]
    return plan, host, device, pool


@both
def test_on_a_card_of_24_gibibytes(tmp_path, it):
    plan, host, card, pool = checked_plan(tmp_path, it, CARD)
    left = 24 * GIB - it.weight_bytes() - 4 * it.state_bytes - parts(card)["scratch"]
    assert pool == pytest.approx(left, abs=200 * MIB)
    assert plan["context"] == pytest.approx(min(it.model.context, left / it.token_bytes), rel=0.03)
    assert plan["full_conversations"] == (1 if it is HYBRID else 2)
    assert "weights" not in parts(host)
    points = parts(host).get("resume points of memory.cache", 0)
    assert points >= 12 * it.state_bytes and points >= plan["cache_states"] * it.state_bytes


@both
def test_on_a_mac_of_48_gibibytes_the_limit_binds(tmp_path, it):
    plan, host, _, _ = checked_plan(tmp_path, it, MAC)
    assert host["limit"] - host["total"] < 64 * MIB and "weights" in parts(host)
    # 33.6 GiB, less the weights and about 3 GiB for the rest; the hybrid's 16 states take 2.4 more.
    if it is HYBRID:
        assert 180_000 < plan["context"] < 215_000 and plan["cache_states"] >= 12
    else:
        assert (plan["context"], plan["full_conversations"]) == (40960, 3)


@both
def test_on_that_mac_a_higher_limit_meets_the_recommended_working_set(tmp_path, it):
    _, _, gpu, _ = checked_plan(tmp_path, it, MAC | {"memory.limit": "47G", "use.tiers": "off"})
    assert 34 * GIB < gpu["total"] <= 36 * GIB


@pytest.mark.parametrize(
    ("settings", "room"),
    [
        (CARD, 24 * GIB),
        (ANYWHERE | on_a_card("10G", unified=True) | {"memory.limit": "11G"}, 10 * GIB),
        (ANYWHERE | on_a_card("100G", unified=True) | {"memory.limit": "16G"}, 16 * GIB),
    ],
    ids=["card", "mac", "low limit"],
)
def test_finished_conversations_of_a_small_model_get_a_quarter(tmp_path, settings, room):
    plan = examine(tmp_path, QWEN3_06B, settings)["memory"]["plan"]
    assert (plan["context"], plan["cache_tokens"]) == (40960, 0)
    assert plan["soft_pool_tokens"] == room // 4 // (112 << 10)


@both
def test_eight_bits_do_not_fit_the_card(tmp_path, it):
    fault = found(examine(tmp_path, it.model, CARD | {"model.weights": "q8"}), "failure")["model"]
    weights = float(fault.split("weights ")[1].split(" GiB")[0])
    assert weights == pytest.approx(it.parameters * 34 / 32 / GIB, rel=0.01)
    assert "over the 24.0 GiB of device card" in fault and "model.weights" in fault
