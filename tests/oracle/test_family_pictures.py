"""Pictures through the server against transformers, for Gemma 4's three forms and for Qwen4.

The models are generated, at their real head sizes. The GGUF and mmproj files come from llama.cpp's
converter.
"""

import json
import shutil
from functools import cached_property

import gguf
import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageOps

# By its module, as the short name asks for torchvision, which the class does not use.
from transformers.models.gemma4.image_processing_pil_gemma4 import Gemma4ImageProcessorPil

from support import llama_cpp, tiny_gemma_vision, tiny_models
from support.pictures import noise, part_with, saved
from support.server import Server

MAX_DISTANCE = 0.01
AS_STORED = {"model.weights": "as-stored", "use.tiers": [], "plugin.cpu.threads": 1}


def picture(seed, width, height):
    """Sharp noise on coarse shapes, so that both the filter and the layout show."""
    return Image.blend(noise(seed, 9, 7).resize((width, height)), noise(seed, width, height), 0.4)


def digits(seed, count):
    return "".join(map(str, np.random.default_rng(seed).integers(10, size=count)))


# Each picture, and the last text, is longer than Gemma's window. Together they pass Qwen4's budget.
PARTS = [digits(0, 31), picture(1, 333, 250), digits(1, 40), picture(2, 210, 400), digits(2, 130)]


def our_messages(parts):
    content = [
        {"type": "text", "text": part} if isinstance(part, str) else part_with(saved(part))
        for part in parts
    ]
    return [{"role": "user", "content": content}]


def our_reply(server, parts):
    """Returns its tokens, which are digits, and the ten best log-probabilities before each."""
    bias = {str(ord(digit)): 100 for digit in "0123456789"}
    request = {"max_tokens": 16, "seed": 1, "logit_bias": bias, "logprobs": True}
    reply = server.post(
        "/v1/chat/completions", messages=our_messages(parts), top_logprobs=10, **request
    )
    steps = reply["choices"][0]["logprobs"]["content"]
    best = [[each["logprob"] for each in step["top_logprobs"]] for step in steps]
    return [ord(step["token"]) for step in steps], np.array(best)


class Subject:
    """A folder, and transformers' view of it."""

    settings, converter_options = AS_STORED, ()

    def __init__(self, folder):
        self.folder = folder
        self.tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        [name] = transformers.AutoConfig.from_pretrained(folder).architectures
        self.model, loading = getattr(transformers, name).from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, attn_implementation="eager"
        )
        self.model.requires_grad_(False)
        assert not [key for key in loading["missing_keys"] if "audio" not in key]
        assert not loading["unexpected_keys"]

    @cached_property
    def gguf(self):
        files = self.folder.with_name("converted")
        files.mkdir()
        exact = ["--outtype", "f32"]
        llama_cpp.convert(self.folder, files / "mmproj-m.gguf", *exact, "--mmproj")
        # Without a type the converter reads the config as it is written. transformers would rename
        # Qwen4's kinds of layer, and the converter then finds no layer with an index.
        folder = shutil.copytree(self.folder, self.folder.with_name("untyped"))
        config = json.loads((folder / "config.json").read_text())
        if self.form == "qwen4":
            del config["model_type"]
        (folder / "config.json").write_text(json.dumps(config))
        return llama_cpp.convert(
            folder,
            files / "m.gguf",
            *exact,
            *self.converter_options,
            vocabulary_of=self._vocabulary(),
        )

    def _vocabulary(self):
        path = self.folder.with_name("vocabulary.gguf")
        writer, kinds = gguf.GGUFWriter(path, "llama"), gguf.TokenType
        ids = range(len(self.tokenizer))
        merges = json.loads((self.folder / "tokenizer.json").read_text())["model"]["merges"]
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("qwen2")
        writer.add_token_list(self.tokenizer.convert_ids_to_tokens(ids))
        added = self.tokenizer.added_tokens_decoder
        writer.add_token_types([kinds.CONTROL if each in added else kinds.NORMAL for each in ids])
        writer.add_token_merges([" ".join(pair) for pair in merges])
        writer.add_eos_token_id(self.tokenizer.eos_token_id)
        writer.add_chat_template(self.tokenizer.chat_template)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        return path

    def inputs(self, parts):
        """Returns the prompt's ids, and what else the model takes."""
        runs, prepared = self.prepare([part for part in parts if not isinstance(part, str)])
        text = "".join(part if isinstance(part, str) else runs.pop(0) for part in parts)
        messages = [{"role": "user", "content": text}]
        prompt = self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False
        )
        return self.tokenizer.encode(prompt), prepared

    def distance(self, parts, ours, as_text=False):
        """With `as_text`, a picture's tokens are placed and masked as those of a text are."""
        reply, best = ours
        ids, prepared = self.inputs(parts)
        ids = torch.tensor([ids + reply[:-1]])
        kinds = (ids == self.model.config.image_token_id).int() * (not as_text)
        logits = self.logits(ids, kinds, prepared)[0, -len(reply) :]
        return np.abs(logits.log_softmax(1).topk(10).values.numpy() - best).max()


class Gemma(Subject):
    def __init__(self, scratch, form):
        sizes = {"head_size": 256, "full_head_size": 512, "window": 100, "hidden": 128}
        # The converter writes an mmproj file only for a model without an output head of its own.
        folder = tiny_gemma_vision.write_folder(scratch / "model", form, tied=True, **sizes)
        super().__init__(folder)
        self.form = form

    def prepare(self, images, **settings):
        if self.form == "unified":
            # Its own processor needs torchvision. It is this one, with a block for a patch.
            side = tiny_gemma_vision.PATCH * tiny_gemma_vision.MERGE
            settings |= {"patch_size": side, "pooling_kernel_size": 1}
        processor = Gemma4ImageProcessorPil.from_pretrained(self.folder, **settings)
        prepared = processor(images=images, return_tensors="pt")
        counts = prepared.pop("num_soft_tokens_per_image")
        return [f"<|image>{'<|image|>' * int(count)}<image|>" for count in counts], prepared

    def logits(self, ids, kinds, prepared):
        """With the masks of `generate`. Alone, a unified model looks ahead in all its layers."""
        masks = self.model.create_masks_for_generate(
            self.model.config,
            torch.empty(*ids.shape, 1),
            None,
            None,
            torch.arange(ids.numel())[None],
            kinds,
        )
        return self.model(ids, attention_mask=masks, use_cache=False, **prepared).logits


class Qwen4(Subject):
    settings, converter_options = AS_STORED | {"model.picture_tokens": 100}, ("--no-mtp",)
    form = "qwen4"

    def __init__(self, scratch):
        sizes = {"head_size": 256, "key_size": 128, "value_size": 128, "hidden": 128}
        # Of so many heads some score a block above zero: transformers has no rule for ties.
        index = {"index_size": 128, "index_heads": 16, "budget": 128, "ngram_size": 160}
        super().__init__(
            tiny_models.write_folder(scratch / "model", "qwen4", vision=True, **sizes, **index)
        )

    def prepare(self, images):
        size = {"shortest_edge": 256, "longest_edge": 100 * 8 * 8}
        processor = transformers.Qwen2VLImageProcessorPil.from_pretrained(self.folder, size=size)
        prepared = processor(images=images, return_tensors="pt")
        counts = (prepared["image_grid_thw"].prod(1) // 4).tolist()
        runs = [f"<|vision_start|>{'<|image_pad|>' * count}<|vision_end|>" for count in counts]
        return runs, prepared

    def logits(self, ids, kinds, prepared):
        return self.model(ids, mm_token_type_ids=kinds, use_cache=False, **prepared).logits


@pytest.fixture(scope="module", params=[*tiny_gemma_vision.FORMS, "qwen4"])
def subject(request, tmp_path_factory):
    scratch = tmp_path_factory.mktemp(request.param)
    yield Qwen4(scratch) if request.param == "qwen4" else Gemma(scratch, request.param)
    shutil.rmtree(scratch)


@pytest.mark.parametrize("source", ["folder", "gguf"])
def test_two_pictures_and_a_long_text(subject, source, tmp_path, report):
    with Server(getattr(subject, source), tmp_path, subject.settings) as server:
        ids = server.post("/tokenize", messages=our_messages(PARTS))["tokens"]
        ours = our_reply(server, PARTS)
        assert "warning" not in server.log()
    assert ids == subject.inputs(PARTS)[0]
    same = subject.distance(PARTS, ours)
    mirrored = subject.distance([*PARTS[:3], ImageOps.mirror(PARTS[3]), PARTS[4]], ours)
    # For Gemma that is without lookahead, and for Qwen4 with positions on one axis.
    as_text = subject.distance(PARTS, ours, as_text=True)
    report(f"log-probabilities within {same:.2g}; mirrored {mirrored:.2g}, as text {as_text:.2g}")
    assert same < MAX_DISTANCE < mirrored
    assert as_text == same if subject.form == "e" else as_text > MAX_DISTANCE


def test_the_bound_shows_what_qwen4s_index_and_ngrams_make_of_a_picture(tmp_path, report):
    theirs = Qwen4(tmp_path)
    with Server(theirs.folder, tmp_path, theirs.settings) as server:
        ours = our_reply(server, PARTS)
    text_model, picture_id = theirs.model.model.language_model, theirs.model.config.image_token_id
    seen = {}

    def note_positions(_, given, named):
        seen["time"] = named["position_ids"][-3].expand(3, -1, -1)

    def turn_by_one_axis(_, given, named):
        return (given[0], text_model.rotary_emb(given[0], seen["time"]), *given[2:]), named

    def hash_another_id(_, given, named):
        ids = named["ple_input_ids"]
        return given, named | {"ple_input_ids": ids.where(ids != picture_id, 0)}

    text_model.register_forward_pre_hook(note_positions, with_kwargs=True)
    indexer = text_model.layers[-1].self_attn.indexer
    for module, change in [(indexer, turn_by_one_axis), (text_model, hash_another_id)]:
        with module.register_forward_pre_hook(change, with_kwargs=True):
            distance = theirs.distance(PARTS, ours)
        report(f"{change.__name__}: {distance:.2g}")
        assert distance > MAX_DISTANCE


def test_gemma_takes_pictures_of_any_shape_in_every_budget(tmp_path, report):
    theirs = Gemma(tmp_path, "dense")
    random = np.random.default_rng(0)
    sizes = [(1, 1), (3000, 2), (2, 3000), (500, 1), (168, 240), (1920, 1080), (700, 1000)]
    sizes += random.integers(1, 400, (20, 2)).tolist()
    for budget, settings in {
        70: {"model.picture_tokens": 139},
        280: {},
        560: {"plugin.gemma4-image.tokens": 560},
    }.items():
        with Server(theirs.folder, tmp_path, AS_STORED | settings) as server:
            for size in sizes:
                image = Image.new("RGB", size)
                ids = server.post("/tokenize", messages=our_messages([image]))["tokens"]
                [run], _ = theirs.prepare([image], max_soft_tokens=budget)
                assert run in theirs.tokenizer.decode(ids), (budget, size)
            if budget != 280:
                continue
            # These reach the far rows of the table of positions, and are scaled up.
            for parts in ([picture(3, 3000, 2)], [picture(4, 20, 31)]):
                distance = theirs.distance(parts, our_reply(server, parts))
                report(f"{parts[0].size}: log-probabilities within {distance:.2g}")
                assert distance < MAX_DISTANCE
