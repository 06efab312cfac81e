"""The attention scorer keeps the line that transformers' queries and keys rank first."""

import random

import torch
import transformers

from support import tiny_models
from support.server import Server

LINES, WIDTH, LAYERS, QUERIES, SMOOTHING, MARK_BYTES = 10, 50, 2, 8, 6, 6


def best_line(model, text):
    tokens = list(text.encode())
    rows = {"q": [], "k": []}
    hooks = [
        getattr(layer.self_attn, f"{part}_proj").register_forward_hook(
            lambda module, inputs, output, part=part: rows[part].append(output[0])
        )
        for layer in model.model.layers[:LAYERS]
        for part in rows
    ]
    with torch.no_grad():
        model(torch.tensor([tokens[:1] + tokens + tokens[-QUERIES:]]))
    for hook in hooks:
        hook.remove()

    size = model.config.head_dim
    queries = torch.stack(rows["q"])[:, -QUERIES:].unflatten(-1, (-1, size))
    keys = torch.stack(rows["k"])[:, 1:-QUERIES].unflatten(-1, (-1, size))
    keys = keys.repeat_interleave(queries.shape[2] // keys.shape[2], dim=2)
    shares = (torch.einsum("lqhd,lkhd->lhqk", queries, keys) / size**0.5).softmax(-1)
    smooth = torch.nn.functional.avg_pool1d(
        shares.amax((0, 1)).mean(0)[None], 2 * SMOOTHING + 1, 1, SMOOTHING, count_include_pad=False
    )
    # A line in the middle costs a second mark.
    prices = torch.tensor([WIDTH] + [WIDTH + MARK_BYTES] * (LINES - 2) + [WIDTH])
    return int((smooth.view(LINES, WIDTH).mean(1) / prices).argmax())


def test_the_kept_line_is_the_most_attended(tmp_path):
    folder = tiny_models.write_folder(tmp_path / "tiny", layers=3)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    options = {"high_water": 450, "low_water": 400, "keep": 0.2, "shortest": 64, "anchors": 0}
    options |= {"scorer": "attention", "layers": LAYERS}
    settings = {f"plugin.pflash.{name}": value for name, value in options.items()}
    settings |= {"use.compressor": "pflash", "model.weights": "as-stored"}
    chance, chosen = random.Random(0), set()
    with Server(folder, tmp_path, settings) as server:
        for _ in range(20):
            # Each line has characters of its own, which are a token each.
            pairs = chance.sample("0123456789#$%&*+-/=?@^~;", 2 * LINES)
            lines = [
                "".join(chance.choices(pairs[i::LINES], k=WIDTH - 1)) + "\n" for i in range(LINES)
            ]
            messages = [{"role": "user", "content": "".join(lines)}]
            prompt = server.post("/apply-template", messages=messages)["prompt"]
            best = best_line(model, "".join(lines))
            assert [index for index, line in enumerate(lines) if line in prompt] == [best]
            chosen.add(best)
    assert len(chosen) > 4
