"""SmolVLM against transformers: a tiny generated model on many pictures, and the real one on one.

The GGUF files come from llama.cpp's converter."""

import io
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageOps

# By its module, as the short name asks for torchvision, which the class does not use.
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

from support import llama_cpp, real_models, tiny_smolvlm
from support.pictures import noise, part_with, saved
from support.plugins import REPOSITORY
from support.server import Server

AS_STORED = {"model.weights": "as-stored", "use.tiers": []}
SIZES = [(1, 1), (32, 32), (333, 250), (250, 333), (129, 33), (90, 700), (1000, 7), (97, 96)]


class Reference:
    """transformers' processor and model for a folder."""

    def __init__(self, folder, **images):
        self.processor = transformers.Idefics3Processor(
            Idefics3ImageProcessorPil.from_pretrained(folder, **images),
            tokenizer := transformers.PreTrainedTokenizerFast.from_pretrained(folder),
            transformers.Idefics3Processor.get_processor_dict(folder)[0]["image_seq_len"],
            tokenizer.chat_template,
        )
        kind = transformers.Idefics3ForConditionalGeneration
        self.model = kind.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)

    def inputs(self, turns):
        """A turn is a role and its parts, which are texts and pictures."""
        messages = as_messages(turns, lambda _: {"type": "image"})
        text = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        images = [part for _, *parts in turns for part in parts if not isinstance(part, str)]
        return self.processor(text=text, images=[images] if images else None, return_tensors="pt")

    def scores(self, turns, reply):
        """The log-probabilities before each token of the reply."""
        inputs = self.inputs(turns)
        ids = torch.cat([inputs.pop("input_ids"), torch.tensor([reply[:-1]], dtype=int)], 1)
        del inputs["attention_mask"]
        return self.model(ids, **inputs, logits_to_keep=len(reply)).logits[0].log_softmax(1)


def as_messages(turns, picture):
    def part(each):
        return {"type": "text", "text": each} if isinstance(each, str) else picture(each)

    return [{"role": role, "content": [part(each) for each in parts]} for role, *parts in turns]


def our_messages(turns):
    return as_messages(turns, lambda image: part_with(saved(image)))


def our_ids(server, turns):
    return server.post("/tokenize", messages=our_messages(turns))["tokens"]


def our_reply(server, turns, count):
    request = {"max_tokens": count, "temperature": 0, "logprobs": True, "top_logprobs": 10}
    return server.post("/v1/chat/completions", messages=our_messages(turns), **request)["choices"][
        0
    ]


def top_scores(choice):
    steps = choice["logprobs"]["content"]
    return np.array([[each["logprob"] for each in step["top_logprobs"]] for step in steps])


def distance(theirs, turns, choice):
    """The largest difference among the ten best log-probabilities of the first token."""
    return np.abs(theirs.scores(turns, [0]).topk(10).values.numpy() - top_scores(choice)).max()


def picture(seed, width, height):
    """Sharp noise on coarse shapes, so that both the filter and the layout show."""
    return Image.blend(noise(seed, 9, 7).resize((width, height)), noise(seed, width, height), 0.4)


@pytest.fixture(autouse=True)
def across_first(monkeypatch):
    """Pillow 13 resizes some tall pictures down first, which rounds otherwise than the versions
    that the models were trained with."""
    resize = Image.Image.resize

    def in_two_passes(image, size, *more, **options):
        return resize(
            resize(image, (size[0], image.height), *more, **options), size, *more, **options
        )

    monkeypatch.setattr(Image.Image, "resize", in_two_passes)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_smolvlm.write_folder(tmp_path_factory.mktemp("smolvlm") / "model")


@pytest.mark.parametrize(
    "settings", [{}, {"size": {"longest_edge": 75}}, {"do_image_splitting": False}], ids=str
)
def test_pixel_values(settings, tmp_path, report):
    folder = tiny_smolvlm.write_folder(tmp_path / "model", **settings)
    processor = Idefics3ImageProcessorPil.from_pretrained(folder)
    program = Path(os.environ["REPRISE_TEST_BUILD"]) / "tests/bin/dump_patches"
    levels = []
    for size in SIZES:
        (tmp_path / "picture").write_bytes(saved(image := picture(0, *size)))
        result = subprocess.run([program, folder, tmp_path / "picture"], capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
        # Tiles, blocks down and across, patches down and across, colours, and pixels.
        ours = np.frombuffer(result.stdout, "<f4").reshape(-1, 50)[:, :48]
        ours = ours.reshape(-1, 4, 4, 2, 2, 3, 4, 4).transpose(0, 5, 1, 3, 6, 2, 4, 7)
        theirs = processor(images=[[image]], return_tensors="np")["pixel_values"][0]
        assert len(ours) == len(theirs), size
        scale = 255 * np.array(processor.image_std)[:, None, None]
        levels.append(np.abs((ours.reshape(theirs.shape) - theirs) * scale).round().ravel())
    levels = np.concatenate(levels)
    report(f"{np.mean(levels == 0):.4%} of {len(levels)} values equal, at most {levels.max()} off")
    assert levels.max() <= 2 and np.mean(levels == 0) > 0.999


@pytest.mark.parametrize("source", ["folder", "gguf"])
def test_ids_and_scores(source, folder, tmp_path, report):
    model = folder
    if source == "gguf":
        exact = ["--outtype", "f32"]
        model = llama_cpp.convert(folder, tmp_path / "m.gguf", *exact, pre_tokenizer="qwen2")
        llama_cpp.convert(folder, tmp_path / "mmproj-m.gguf", *exact, "--mmproj")
    theirs = Reference(folder)
    conversations = [[("user", picture(1, *size), "What?")] for size in SIZES] + [
        [("system", "Be brief."), ("user", "Hi"), ("assistant", "So"), ("user", "No\n\n")],
        [("user", "A\n", picture(2, 60, 20), picture(3, 20, 60), "\nB")],
        [("user", picture(4, 50, 50)), ("assistant", "So"), ("user", "And", picture(5, 80, 30))],
    ]
    with Server(model, tmp_path, AS_STORED) as server:
        for turns in conversations:
            assert our_ids(server, turns) == theirs.inputs(turns)["input_ids"][0].tolist()
        choices = [our_reply(server, turns, 1) for turns in conversations]
        assert "warning" not in server.log()
    same = max(distance(theirs, *each) for each in zip(conversations, choices, strict=True))
    mirrored = [("user", ImageOps.mirror(picture(1, *SIZES[2])), "What?")]
    other = distance(theirs, mirrored, choices[2])
    report(f"log-probabilities within {same:.2g}; of a mirrored picture, {other:.2g}")
    assert same < 0.01 < other


def test_the_real_model_on_a_screenshot(tmp_path, report):
    """With a smaller budget, which is transformers' smaller longest edge: five tiles in all."""
    folder = real_models.smolvlm()
    image = Image.open(io.BytesIO((REPOSITORY / "docs/dashboard.png").read_bytes())).convert("RGB")
    theirs = Reference(folder, size={"longest_edge": 1024})
    conversations = [
        [("user", image, "What does this screenshot show?")],
        [("user", "What is the capital of France?")],
    ]
    with Server(folder, tmp_path, AS_STORED | {"model.picture_tokens": 256}) as server:
        for turns in conversations:
            assert our_ids(server, turns) == theirs.inputs(turns)["input_ids"][0].tolist()
        choices = [our_reply(server, turns, 24) for turns in conversations]
    tokenizer = theirs.processor.tokenizer
    for turns, choice in zip(conversations, choices, strict=True):
        pieces = [step["token"] for step in choice["logprobs"]["content"]]
        reply = [tokenizer.encode(piece)[0] for piece in pieces]
        scores = theirs.scores(turns, reply)
        gap = np.abs(scores.topk(10).values.numpy() - top_scores(choice)).max()
        report(f"{choice['message']['content']!r}: log-probabilities within {gap:.2g}")
        assert scores.argmax(1).tolist() == reply and gap < 0.1
