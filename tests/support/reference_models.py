"""Models that transformers generates and runs. For tests/oracle: this needs torch."""

import json
import shutil

import safetensors.torch
import torch
import transformers

from support import real_models

_SHARED = {
    "vocab_size": 49152,  # SmolLM2's, whose tokenizer they borrow
    "bos_token_id": 1,
    "eos_token_id": 2,
    "max_position_embeddings": 4096,
    "num_hidden_layers": 4,
    "hidden_size": 256,  # K-quants need rows that are multiples of 256
    "intermediate_size": 768,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}


def generate(folder, model_type, dtype, sharded=False, **config):
    """Saves a seeded model in which every weight matters and predictions are far from flat."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **_SHARED | config)
    model = transformers.AutoModelForCausalLM.from_config(config)
    head = model.get_output_embeddings().weight
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.dim() == 1:
                weight.normal_(1 if "norm" in name else 0, 0.3)
            else:
                weight.normal_(0, (4 if weight is head else 1.2) / weight.shape[-1] ** 0.5)
    model.to(dtype).save_pretrained(folder, max_shard_size="5MB" if sharded else "5GB")
    assert (folder / "model.safetensors.index.json").exists() == sharded
    _borrow_tokenizer(folder)
    return folder


def _borrow_tokenizer(folder):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(real_models.smollm2() / name, folder / name)


# The published head sizes. Three delta nets, attention, and a delta net again.
_HYBRID = _SHARED | {
    "num_hidden_layers": 5,
    "head_dim": 256,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_section": [11, 11, 10],
        "mrope_interleaved": True,
    },
}
# Heads of 72, as the larger published towers have.
_VISION = {"depth": 2, "hidden_size": 144, "intermediate_size": 200, "num_heads": 2}
_PREPROCESSOR = {
    "size": {"shortest_edge": 1 << 12, "longest_edge": 1 << 20},
    "patch_size": 16,
    "temporal_patch_size": 2,
    "merge_size": 2,
    "image_mean": [0.5, 0.4, 0.3],
    "image_std": [0.5, 0.3, 0.4],
}
PICTURE_TOKENS = {"vision_start_token_id": 10, "image_token_id": 11, "vision_end_token_id": 12}


def _draw_hybrid(model):
    head = model.get_output_embeddings().weight
    for name, weight in model.named_parameters():
        if name.endswith("A_log"):
            # From heads that forget within a few tokens to heads that keep hundreds.
            weight.copy_(torch.linspace(-7, 0, len(weight))[torch.randperm(len(weight))])
        elif ".visual." in name:
            gain = "norm" in name and name.endswith("weight")
            weight.normal_(gain, 0.3 if weight.dim() == 1 else 1.5 / weight[0].numel() ** 0.5)
        elif weight.dim() == 1:
            # Most gains are 1 + w. Those of queries are large, for sharp attention.
            large = name.endswith(("linear_attn.norm.weight", "q_norm.weight"))
            weight.normal_(1 if large else 0, 0.3)
        else:
            # Strong delta nets would amplify rounding until all quantized files looked alike.
            spreads = {"embed_tokens": 16, "out_proj": 0.6, "o_proj": 3}
            spread = 4 if weight is head else spreads.get(name.split(".")[-2], 1.2)
            weight.normal_(0, spread / weight.shape[-1] ** 0.5)


def _add_multi_token_head(file):
    """transformers has none, so this one only has the published names and shapes."""
    tensors = safetensors.torch.load(file.read_bytes())
    layer, hidden = "model.language_model.layers.3.", _HYBRID["hidden_size"]
    for name in [name for name in tensors if name.startswith(layer)]:
        tensors[name.replace(layer, "mtp.layers.0.")] = tensors[name].clone()
    tensors["mtp.fc.weight"] = torch.randn(hidden, 2 * hidden).bfloat16() / 32
    for norm in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
        tensors[f"mtp.{norm}.weight"] = torch.randn(hidden).bfloat16() / 4
    safetensors.torch.save_file(tensors, file, metadata={"format": "pt"})


@torch.no_grad()
def generate_hybrid(folder, as_published):
    """Qwen3.5. As published: bfloat16, tied, with a vision encoder and a multi-token head."""
    torch.manual_seed(0)
    if as_published:
        config = transformers.Qwen3_5Config(
            text_config=_HYBRID | {"mtp_num_hidden_layers": 1, "tie_word_embeddings": True},
            vision_config=_VISION | {"out_hidden_size": _HYBRID["hidden_size"]},
            tie_word_embeddings=True,
            **PICTURE_TOKENS,
        )
        model = transformers.Qwen3_5ForConditionalGeneration(config).bfloat16()
    else:
        model = transformers.Qwen3_5ForCausalLM(transformers.Qwen3_5TextConfig(**_HYBRID))
    _draw_hybrid(model)
    model.save_pretrained(folder)
    if as_published:
        _add_multi_token_head(folder / "model.safetensors")
        (folder / "preprocessor_config.json").write_text(json.dumps(_PREPROCESSOR))
    _borrow_tokenizer(folder)
    return folder


@torch.no_grad()
def generate_hybrid_experts(folder, **experts):
    torch.manual_seed(0)
    config = transformers.Qwen3_5MoeTextConfig(
        **_HYBRID, **experts, shared_expert_intermediate_size=96
    )
    model = transformers.Qwen3_5MoeForCausalLM(config)
    _draw_hybrid(model)
    model.save_pretrained(folder)
    _borrow_tokenizer(folder)
    return folder


def outputs(folder, tokens, **options):
    """In float32, whatever type the folder stores."""
    [name] = transformers.AutoConfig.from_pretrained(folder).architectures
    model = getattr(transformers, name).from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return model(torch.tensor([tokens]), **options)


def logits(folder, tokens):
    return outputs(folder, tokens).logits[0].numpy()
