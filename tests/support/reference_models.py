"""Models that transformers generates and runs. For tests/oracle: this needs torch."""

import shutil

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
                weight.normal_(0, (4 if weight is head else 1.2) / weight.shape[1] ** 0.5)
    model.to(dtype).save_pretrained(folder, max_shard_size="5MB" if sharded else "5GB")
    assert (folder / "model.safetensors.index.json").exists() == sharded
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(real_models.smollm2() / name, folder / name)
    return folder


def logits(folder, tokens):
    """In float32, whatever type the folder stores."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()
