"""A model that its family or the backend cannot run gets one line, with the cause and a way out."""

import json

import pytest
import safetensors.numpy

from support import tiny_models
from support.gguf_files import Contents, Tensor
from support.server import run

every_family = pytest.mark.parametrize("architecture", ["llama", "qwen3", "qwen35"])


@pytest.fixture
def refusal(tmp_path):
    def start(model, *flags):
        result = run(tmp_path, "serve", model, "--port", "0", *flags)
        assert (result.returncode, result.stdout) == (1, ""), result.stderr
        [line] = [line for line in result.stderr.splitlines() if " info " not in line]
        assert line.startswith("reprise: ") and "; " in line, line
        return line

    return start


@every_family
def test_each_tensor_of_a_folder_is_named_when_it_is_missing(architecture, refusal, tmp_path):
    folder = tiny_models.write_folder(tmp_path / "model", architecture, layers=2)
    file = folder / "model.safetensors"
    tensors = safetensors.numpy.load(file.read_bytes())
    for name in tensors:
        safetensors.numpy.save_file({key: tensors[key] for key in tensors if key != name}, file)
        assert f"tensor {name} is missing" in refusal(folder)


@every_family
def test_each_tensor_of_a_file_is_named_when_it_is_too_narrow(architecture, refusal, tmp_path):
    model = Contents(tiny_models.write_gguf(tmp_path / "good.gguf", architecture, layers=2))
    for name, tensor in model.tensors.items():
        # The embeddings set the width of all else, and a filter may have any number of taps.
        if not name.endswith(("token_embd.weight", "conv1d.weight")):
            model.tensors[name] = Tensor(tensor.data[..., 1:].copy())
            assert f"tensor {name} to be [" in refusal(model.write(tmp_path / "bad.gguf"))
            model.tensors[name] = tensor


@every_family
@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"num_hidden_layers": 2**31 - 1}, "layers.2."),
        ({"num_hidden_layers": 10**12}, "num_hidden_layers must be a whole number"),
        ({"num_attention_heads": 0}, "num_attention_heads must be above zero"),
        ({"num_attention_heads": 2**30}, "num_attention_heads is too large"),
        ({"num_key_value_heads": 4}, "k_proj.weight to be ["),
        ({"rope_scaling": {"rope_type": "longrope", "factor": 4}}, "longrope is not supported"),
        ({"rope_parameters": {"rope_type": "longrope", "factor": 4}}, "longrope is not supported"),
        ({"use_sliding_window": True}, "use_sliding_window = 1 is not supported"),
        ({"hidden_act": "gelu"}, "gelu is not supported"),
        ({"hidden_activation": "gelu_pytorch_tanh"}, "hidden_activation = gelu_pytorch_tanh is"),
        ({"sliding_window": 16}, "sliding_window = 16 is not supported"),
    ],
)
def test_a_setting_of_a_folder(architecture, config, words, refusal, tmp_path):
    folder = tiny_models.write_folder(tmp_path / "model", architecture, layers=2)
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | config))
    assert words in refusal(folder)


@every_family
@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("block_count", 2**31 - 1, "blk.2."),
        ("nextn_predict_layers", 2, "nextn_predict_layers leaves no layers"),
        ("rope.scaling.type", "longrope", "longrope is not supported"),
        ("rope.dimension_count", 64, "dimension_count does not fit the heads"),
        ("attention.sliding_window", 128, "sliding_window = 128 is not supported"),
    ],
)
def test_a_setting_of_a_file(architecture, key, value, words, refusal, tmp_path):
    model = Contents(tiny_models.write_gguf(tmp_path / "good.gguf", architecture, layers=2))
    model.settings[f"{architecture}.{key}"] = value
    assert words in refusal(model.write(tmp_path / "bad.gguf"))


@pytest.mark.parametrize(
    ("sizes", "config", "words"),
    [
        ({}, {"num_experts_per_tok": 5}, "as many experts as it chooses"),
        ({}, {"num_experts_per_tok": 0}, "num_experts_per_tok must be above zero"),
        ({"feed_forward": 40}, {}, "experts' widths are multiples of 16, not 40"),
        ({}, {"rope_scaling": {"rope_type": "yarn"}}, "rope_scaling.factor is missing"),
    ],
)
def test_experts_and_yarn_that_cannot_run(sizes, config, words, refusal, tmp_path):
    folder = tiny_models.write_folder(tmp_path / "model", "qwen3", experts=4, **sizes)
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | config))
    assert words in refusal(folder)


@pytest.mark.parametrize("key", ["group_count", "time_step_rank", "state_size", "inner_size"])
@pytest.mark.parametrize("value", [0, 3, 2**31 - 1])
def test_a_size_of_the_delta_net(key, value, refusal, tmp_path):
    model = Contents(tiny_models.write_gguf(tmp_path / "good.gguf", "qwen35"))
    model.settings[f"qwen35.ssm.{key}"] = value
    line = refusal(model.write(tmp_path / "bad.gguf"))
    assert f"ssm.{key}" in line or "tensor blk.0." in line


@pytest.mark.parametrize(
    ("architecture", "sizes", "flags", "words"),
    [
        ("qwen3", {"heads": 3}, [], "equal groups of query heads"),
        ("qwen35", {"value_heads": 3}, [], "equal groups of value heads"),
        ("qwen35", {"key_size": 24}, [], "multiples of 16, not 24"),
        ("qwen35", {"value_size": 48}, [], "multiples of 32, not 48"),
        ("qwen3", {}, ["--set=use.kv=q8"], "use.kv takes blocks of 32 values, and a head has 16"),
        ("qwen35", {"head_size": 48}, ["--set=use.kv=q4"], "use.kv takes blocks of 32 values"),
    ],
)
def test_heads_that_cannot_run(architecture, sizes, flags, words, refusal, tmp_path):
    folder = tiny_models.write_folder(tmp_path / "model", architecture, **sizes)
    assert words in refusal(folder, *flags)
