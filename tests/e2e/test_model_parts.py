"""A model's other parts: its multi-token head, its vision encoder, and a split file's pieces."""

import gguf
import numpy as np
import pytest

from support import picture_feeds, tiny_models
from support.gguf_files import Contents
from support.logits import AS_STORED, agreement, our_logits, our_step
from support.server import run

TOKENS = list(range(40, 100))


def both_formats(tmp_path, architecture="qwen35", **options):
    folder = tiny_models.write_folder(tmp_path / "folder", architecture, **options)
    return folder, tiny_models.write_gguf(tmp_path / "m-F32.gguf", architecture, **options)


@pytest.mark.parametrize("experts", [0, 5])
def test_the_multi_token_head_of_a_folder_and_of_its_file(experts, tmp_path):
    def draft(model):
        hidden = our_step(model, "main", TOKENS[:-1]).hidden
        return our_step(model, "mtp", TOKENS[1:], inputs=hidden).outputs

    assert agreement(*map(draft, both_formats(tmp_path, mtp=True, experts=experts))).kl < 1e-6


def test_the_vision_tower_of_a_folder_and_of_its_mmproj_file(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (72, 80, 3))
    folder, file = both_formats(tmp_path, vision=True)
    whole = picture_feeds.encode(folder, pixels, "plugin.cpu.threads=1")
    assert np.abs(whole - picture_feeds.encode(file, pixels)).max() < 1e-2 * whole.std()
    assert np.array_equal(whole, picture_feeds.encode(folder, pixels, "plugin.cpu.threads=5"))
    for model in (folder, file):
        [token] = our_step(model, "main", TOKENS).attributes["picture_token"]
        assert token == tiny_models.PICTURE_IDS["<|image_pad|>"]


def test_the_mmproj_file_of_another_model_is_not_taken(tmp_path):
    _, file = both_formats(tmp_path, vision=True)
    with pytest.raises(AssertionError, match="has no vision encoder"):
        our_step(file.rename(tmp_path / "other-F32.gguf"), "vision", TOKENS)


@pytest.mark.parametrize(
    ("architecture", "part", "words"),
    [
        ("qwen35", "mtp", "has no multi-token head"),
        ("qwen35", "vision", "has no vision encoder"),
        ("llama", "mtp", "have no part mtp"),
    ],
)
def test_a_part_that_is_absent(architecture, part, words, tmp_path):
    for model in both_formats(tmp_path, architecture):
        with pytest.raises(AssertionError, match=words):
            our_step(model, part, TOKENS)


@pytest.fixture
def whole(tmp_path):
    return tiny_models.write_gguf(tmp_path / "whole.gguf", "qwen3")


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_a_split_file_opens_from_any_part(small_first_shard, whole, tmp_path):
    Contents(whole).write(
        tmp_path / "m.gguf", split_max_tensors=10, small_first_shard=small_first_shard
    )
    parts = sorted(tmp_path.glob("m-*"))
    assert len(parts) >= 3
    for part in (parts[0], parts[-1]):
        assert np.array_equal(our_logits(part, TOKENS), our_logits(whole, TOKENS))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda parts: parts[1].unlink(), "is missing, and it is part 2 of the model's 3"),
        (lambda parts: parts[1].write_bytes(parts[1].read_bytes()[:-99]), "is truncated"),
        (lambda parts: parts[1].write_bytes(parts[2].read_bytes()), "another part"),
        (lambda parts: parts[1].write_text("<!DOCTYPE html>"), "is a web page"),
    ],
)
def test_a_bad_part_is_named(spoil, words, whole, tmp_path):
    Contents(whole).write(tmp_path / "m.gguf", split_max_tensors=10)
    parts = sorted(tmp_path.glob("m-*"))
    spoil(parts)
    result = run(tmp_path, "bench", parts[0])
    assert result.returncode == 1
    assert f"{parts[1]} " in result.stderr and words in result.stderr


def test_offsets_beyond_four_gib(whole, tmp_path):
    """A hole of 5 GiB, which is a tensor that no family uses, comes before all the others."""
    model, path = Contents(whole), tmp_path / "sparse.gguf"
    writer = model.writer(path)
    writer.add_tensor_info("hole", (5 << 18, 1024), np.dtype(np.float32), 5 << 30)
    for name, tensor in model.tensors.items():
        writer.add_tensor_info(name, tensor.data.shape, tensor.data.dtype, tensor.data.nbytes)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("r+b") as file:
        file.seek(5 << 30, 2)
        for tensor in model.tensors.values():
            file.seek(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT, 1)
            file.write(tensor.data.tobytes())
    assert np.array_equal(our_logits(path, TOKENS, AS_STORED), our_logits(whole, TOKENS, AS_STORED))
