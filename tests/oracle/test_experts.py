"""Generated mixtures of experts, and YaRN, against transformers in float32."""

import json
import shutil
from functools import cached_property

import numpy as np
import pytest
import safetensors.torch
import torch

from support import llama_cpp, reference_models
from support.gguf_files import Contents, Tensor
from support.logits import AS_STORED, MAX_KL, MIN_SAME_TOP, agreement, mean_entropy, our_logits

TOKENS = np.random.default_rng(0).integers(100, 49152, 400).tolist()
EXPERTS = {"num_experts": 12, "num_experts_per_tok": 3, "moe_intermediate_size": 64}
# Keys and values in 16 bits can decide such a race between two experts the other way, and either
# choice is right. Those tokens are not compared.
NEAR_TIE = 0.002


class Subject:
    def __init__(self, scratch, folder):
        self.scratch, self.saved = scratch, folder
        self.is_hybrid = "qwen3_5" in (folder / "config.json").read_text()
        outputs = reference_models.outputs(folder, TOKENS, output_router_logits=True)
        self.reference = outputs.logits[0].numpy()
        self.clear = np.ones(len(TOKENS), bool)
        for scores in getattr(outputs, "router_logits", []):
            best = scores.topk(EXPERTS["num_experts_per_tok"] + 1).values.numpy()
            self.clear &= best[:, -2] - best[:, -1] > NEAR_TIE
        assert self.clear.mean() > 0.9
        assert mean_entropy(self.reference) < 5

    def relaid(self, name, fused):
        """transformers reads and writes both layouts; this does not depend on which it chose."""
        folder = shutil.copytree(self.saved, self.scratch / name)
        tensors = safetensors.torch.load_file(self.saved / "model.safetensors")
        count = EXPERTS["num_experts"]
        for scope in {
            key.split(".experts.")[0] + ".experts." for key in tensors if ".experts." in key
        }:
            if f"{scope}down_proj" in tensors:
                gate, up = tensors.pop(f"{scope}gate_up_proj").chunk(2, 1)
                down = tensors.pop(f"{scope}down_proj")
            else:
                gate, up, down = (
                    torch.stack(
                        [tensors.pop(f"{scope}{i}.{kind}_proj.weight") for i in range(count)]
                    )
                    for kind in ("gate", "up", "down")
                )
            if fused:
                tensors |= {
                    f"{scope}gate_up_proj": torch.cat([gate, up], 1),
                    f"{scope}down_proj": down,
                }
            else:
                for kind, stack in {"gate": gate, "up": up, "down": down}.items():
                    tensors |= {
                        f"{scope}{i}.{kind}_proj.weight": stack[i].clone() for i in range(count)
                    }
        safetensors.torch.save_file(tensors, folder / "model.safetensors")
        return folder

    @cached_property
    def apart(self):
        return self.relaid("apart", fused=False)

    @cached_property
    def fused(self):
        return self.relaid("fused", fused=True)

    def convert(self, name, *options):
        if self.is_hybrid:
            options = (*options, "--no-mtp")
        return llama_cpp.convert(
            self.saved, self.scratch / name, "--outtype", "f32", *options, pre_tokenizer="smollm"
        )

    @cached_property
    def gguf(self):
        return self.convert("apart.gguf")

    @cached_property
    def fused_gguf(self):
        path = self.convert("fused.gguf", "--fuse-gate-up-exps")
        assert "blk.0.ffn_gate_up_exps.weight" in Contents(path).tensors
        return path

    def agrees(self, model, report, *settings):
        """Within both bounds, or beyond both."""
        logits = our_logits(model, TOKENS, AS_STORED, *settings)
        ours = agreement(self.reference[self.clear], logits[self.clear])
        report(f"{ours} over {self.clear.sum()} tokens")
        report(f"with near ties: {agreement(self.reference, logits)}")
        assert (ours.kl < MAX_KL) == (ours.same_top >= MIN_SAME_TOP)
        return ours.kl < MAX_KL


def qwen3(scratch, model_type, **config):
    return Subject(
        scratch,
        reference_models.generate(
            scratch / "model", model_type, torch.float32, head_dim=128, **config
        ),
    )


@pytest.fixture(scope="module", params=["qwen3", "qwen35"])
def subject(request, tmp_path_factory):
    scratch = tmp_path_factory.mktemp(request.param)
    if request.param == "qwen3":
        yield qwen3(scratch, "qwen3_moe", norm_topk_prob=True, **EXPERTS)
    else:
        yield Subject(
            scratch, reference_models.generate_hybrid_experts(scratch / "model", **EXPERTS)
        )
    shutil.rmtree(scratch)


@pytest.mark.parametrize("source", ["apart", "fused", "gguf"])
def test_experts(subject, source, report):
    assert subject.agrees(getattr(subject, source), report)
    # The converter can fuse them only for this family.
    if source == "gguf" and subject.is_hybrid:
        assert subject.agrees(subject.fused_gguf, report)


def test_control_with_two_experts_of_one_layer_exchanged(subject, tmp_path, report):
    model, name = Contents(subject.gguf), "blk.1.ffn_down_exps.weight"
    model.tensors[name] = Tensor(model.tensors[name].data[[1, 0, *range(2, 12)]])
    assert not subject.agrees(model.write(tmp_path / "changed.gguf"), report)


def test_shares_that_are_not_normalized_and_a_dense_layer(tmp_path, report):
    subject = qwen3(tmp_path, "qwen3_moe", norm_topk_prob=False, mlp_only_layers=[1], **EXPERTS)
    assert subject.agrees(subject.saved, report)


@pytest.mark.parametrize(
    "more", [{}, {"beta_fast": 8.0, "beta_slow": 2.0, "truncate": False, "attention_factor": 1.3}]
)
def test_yarn(more, tmp_path, report):
    plain = {"rope_type": "default", "rope_theta": 1e6}
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
    subject = qwen3(tmp_path, "qwen3", rope_parameters=plain | yarn | more)
    assert subject.agrees(subject.saved, report)
    assert subject.agrees(subject.gguf, report)
    file = subject.saved / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"rope_parameters": plain}))
    assert not subject.agrees(subject.saved, report)
    options = ["plugin.qwen3.yarn_factor=4", "plugin.qwen3.yarn_context=1024"]
    assert more or subject.agrees(subject.saved, report, *options)
