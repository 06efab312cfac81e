"""Qwen3.5's multi-token head against a reference in PyTorch, and pictures against transformers.

The GGUF files come from llama.cpp's converter."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image, ImageOps
from torch.nn import functional

from support import llama_cpp, picture_feeds, reference_models
from support.logits import MAX_KL, MIN_SAME_TOP, agreement, mean_entropy, our_step
from support.server import Server

TOKENS = np.random.default_rng(0).integers(100, 49152, 300).tolist()
START, PICTURE, END = reference_models.PICTURE_TOKENS.values()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("parts")
    folder = reference_models.generate_hybrid(scratch / "model", as_published=True)
    file = llama_cpp.convert(
        folder, scratch / "m.gguf", "--outtype", "bf16", pre_tokenizer="smollm"
    )
    llama_cpp.convert(folder, scratch / "mmproj-m.gguf", "--outtype", "f32", "--mmproj")
    yield {"folder": folder, "gguf": file}
    shutil.rmtree(scratch)


@pytest.fixture(scope="module")
def theirs(models):
    kind = transformers.Qwen3_5ForConditionalGeneration
    return kind.from_pretrained(models["folder"], dtype=torch.float32).requires_grad_(False)


def multi_token_head(folder, tokens, hidden):
    """Logits and hidden states. transformers has no such head, so this is written out."""
    config = json.loads((folder / "config.json").read_text())["text_config"]
    stored = safetensors.torch.load_file(folder / "model.safetensors")
    table, size = stored["model.language_model.embed_tokens.weight"].float(), config["head_dim"]

    def linear(x, name):
        return x @ stored[f"mtp.{name}.weight"].float().T

    def norm(x, name):
        gain = 1 + stored[f"mtp.{name}.weight"].float()
        return functional.rms_norm(x, gain.shape, gain, config["rms_norm_eps"])

    def turned(heads):
        pairs = size // 8
        frequencies = config["rope_parameters"]["rope_theta"] ** (-torch.arange(pairs) / pairs)
        turns = torch.exp(1j * torch.arange(len(tokens))[:, None] * frequencies)
        moved = torch.complex(heads[..., :pairs], heads[..., pairs : 2 * pairs]) * turns
        return torch.cat([moved.real, moved.imag, heads[..., 2 * pairs :]], -1)

    def attention(x, scope="layers.0.self_attn"):
        def heads(name, width):
            return linear(x, f"{scope}.{name}").unflatten(1, (-1, width)).transpose(0, 1)

        queries, gates = heads("q_proj", 2 * size).chunk(2, -1)
        queries = turned(norm(queries, f"{scope}.q_norm"))
        keys = turned(norm(heads("k_proj", size), f"{scope}.k_norm"))
        mixed = functional.scaled_dot_product_attention(
            queries, keys, heads("v_proj", size), is_causal=True, enable_gqa=True
        )
        return linear((mixed * gates.sigmoid()).transpose(0, 1).flatten(1), f"{scope}.o_proj")

    both = [norm(table[tokens], "pre_fc_norm_embedding"), norm(hidden, "pre_fc_norm_hidden")]
    x = linear(torch.cat(both, 1), "fc")
    x = x + attention(norm(x, "layers.0.input_layernorm"))
    normed = norm(x, "layers.0.post_attention_layernorm")
    gate, up = (linear(normed, f"layers.0.mlp.{name}_proj") for name in ("gate", "up"))
    x = norm(x + linear(functional.silu(gate) * up, "layers.0.mlp.down_proj"), "norm")
    return (x @ table.T).numpy(), x


def assert_agrees(reference, logits, report):
    assert mean_entropy(reference) < 5
    ours = agreement(reference, logits)
    report(ours)
    assert ours.kl < MAX_KL and ours.same_top >= MIN_SAME_TOP


def assert_differs(reference, logits, report):
    control = agreement(reference, logits)
    report(f"control: {control}")
    assert control.kl > MAX_KL and control.same_top < MIN_SAME_TOP


@pytest.mark.parametrize("source", ["folder", "gguf"])
def test_the_multi_token_head_and_its_chain(source, models, theirs, report):
    hidden = theirs.model(torch.tensor([TOKENS[:-2]])).last_hidden_state[0]
    ours = our_step(models[source], "main", TOKENS[:-2])
    for tokens in (TOKENS[1:-1], TOKENS[2:]):
        reference, hidden = multi_token_head(models["folder"], tokens, hidden)
        given = ours.hidden
        ours = our_step(models[source], "mtp", tokens, inputs=given)
        assert_agrees(reference, ours.outputs, report)
    late = our_step(models[source], "mtp", tokens, inputs=np.roll(given, 1, 0))
    assert_differs(reference, late.outputs, report)


@pytest.mark.parametrize("source", ["folder", "gguf"])
def test_logits_with_two_pictures(source, models, theirs, report):
    random = np.random.default_rng(1)
    pictures = [random.integers(0, 256, (*sides, 3), np.uint8) for sides in [(256, 352), (96, 64)]]
    processor = transformers.Qwen2VLImageProcessorPil.from_pretrained(models["folder"])
    prepared = processor(images=pictures, return_tensors="pt")
    first, second = (picture_feeds.encode(models[source], pixels) for pixels in pictures)
    pieces = [
        [*TOKENS[:20], START],
        first,
        [END, *TOKENS[20:60], START],
        second,
        [END, *TOKENS[60:]],
    ]
    ids = [p if isinstance(p, list) else [PICTURE] * p[..., 0].size for p in pieces]
    ids = torch.tensor([sum(ids, [])])
    reference = theirs(ids, mm_token_type_ids=(ids == PICTURE).int(), **prepared).logits[0].numpy()
    assert_agrees(reference, picture_feeds.logits(models[source], pieces), report)

    wanted = theirs.model.visual(*prepared.values()).pooler_output.numpy()
    got = np.concatenate([rows.reshape(-1, rows.shape[-1]) for rows in (first, second)])
    error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
    report(f"embeddings within {error:.2g}")
    assert error < 2e-3

    # The same embeddings in the same order, at the positions of a picture of another shape.
    pieces[1] = first.reshape(first.shape[1], first.shape[0], -1)
    assert_differs(reference, picture_feeds.logits(models[source], pieces), report)


def test_a_picture_through_the_server_is_resized_and_read_as_transformers_does(
    models, theirs, tmp_path, report
):
    coarse = np.random.default_rng(2).integers(0, 256, (20, 30, 3), np.uint8)
    image = Image.fromarray(coarse).resize((333, 250))
    image.save(file := io.BytesIO(), "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    tokenizer = transformers.AutoTokenizer.from_pretrained(models["folder"])
    marks = "".join(tokenizer.convert_ids_to_tokens([START, PICTURE, END]))
    (tmp_path / "template").write_text(
        "{% for message in messages %}{% if message.content is string %}{{ message.content }}"
        "{% else %}{% for part in message.content %}"
        f"{{{{ part.text if 'text' in part else '{marks}' }}}}"
        "{% endfor %}{% endif %}{% endfor %}"
    )
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What"}]
    settings = {"model.weights": "as-stored", "model.template": str(tmp_path / "template")}
    with Server(models["folder"], tmp_path, settings | {"model.context": 512}) as server:
        messages = [{"role": "user", "content": parts}]
        request = {"messages": messages, "max_tokens": 1, "logprobs": True, "top_logprobs": 10}
        reply = server.post("/v1/chat/completions", **request)
    ours = [it["logprob"] for it in reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]]

    def distance(shown):
        processor = transformers.Qwen2VLImageProcessorPil.from_pretrained(models["folder"])
        prepared = processor(images=[shown], return_tensors="pt")
        count = int(prepared["image_grid_thw"].prod()) // 4
        ids = torch.tensor([[START, *[PICTURE] * count, END, *tokenizer.encode("What")]])
        assert ids.numel() == reply["usage"]["prompt_tokens"]
        logits = theirs(ids, mm_token_type_ids=(ids == PICTURE).int(), **prepared).logits[0, -1]
        return np.abs(logits.log_softmax(0).topk(10).values.numpy() - ours).max()

    same, mirrored = distance(image), distance(ImageOps.mirror(image))
    report(f"log-probabilities within {same:.2g}; of the mirrored picture, {mirrored:.2g}")
    assert same < 0.02 < mirrored
