"""Screenshots in a conversation, on a tiny model whose tokens are 8 x 8 pixels."""

import io
import struct
import zlib

import pytest
from PIL import Image, ImageOps

from support import tiny_models
from support.pictures import encodings, noise, saved, show, showing
from support.server import Server, run, set_flags
from support.talk import HEADER, chatml

pytestmark = pytest.mark.parametrize("architecture", ["qwen35"], indirect=True, scope="session")


@pytest.fixture(scope="module")
def model(write_model, tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "tiny", vision=True, mtp=True)


@pytest.fixture(scope="module")
def cold(model, tmp_path_factory):
    """The session's own may already be running, on a model without a tower."""
    with Server(model, tmp_path_factory.mktemp("cold"), {"use.tiers": []}) as server:
        yield server


@pytest.mark.parametrize("drafter", ["suffix", "mtp"])
def test_each_turn_reads_only_its_new_text_and_picture(serve, cold, talk, drafter):
    settings = {"use.drafter": drafter, f"plugin.{drafter}.adaptive": False}
    around = talk.count(chatml([{"role": "user", "content": "0" * 20}]) + HEADER + "<|im_end|>\n")
    for restart in range(2):
        server = serve(settings)
        for seed in range(3):
            turn = show(talk, server, noise(10 * restart + seed))
            if len(talk.messages) > 2:
                # With the two marks around the picture, and the last token of the reply.
                assert (turn.read, turn.reason) == (around + 11 * 9 + 2 + 1, None)
            talk.check_answer(cold, turn)
            talk.check_answer(cold, talk.append(server))
        assert encodings(server) == 3
        assert server.stop() == 0


def test_other_pixels_are_an_edit_to_their_message(serve, cold, talk):
    server = serve()
    turns = [show(talk, server, noise(seed)) for seed in range(3)]
    changed = noise(1)
    changed.putpixel((87, 71), (1, 2, 3))
    messages = talk.messages[:-1]
    messages[2] = showing(saved(changed), messages[2]["content"][0]["text"])
    edited = talk.ask(server, messages, len(messages))
    assert (edited.reason, edited.detail) == (
        "history_edited",
        "message 2 (user) differs in picture 0",
    )
    assert turns[0].prompt_tokens < edited.reused <= turns[1].prompt_tokens - 11 * 9
    assert edited.logprobs != turns[2].logprobs
    talk.check_answer(cold, edited)
    assert encodings(server) == 4


def test_a_picture_is_known_by_the_pixels_that_a_viewer_shows(serve, talk):
    server = serve()

    def check_alike(file, image):
        talk.ask(server, [showing(saved(image.convert("RGB")))])
        before = encodings(server)
        assert talk.ask(server, [showing(file)]).reason is None
        assert encodings(server) == before

    for seed, mode in enumerate(["RGB", "L", "P", "1"]):
        image = noise(seed).convert(mode)
        check_alike(saved(image, compress_level=1), image)
    veiled = noise(4).convert("RGBA")
    veiled.putalpha(noise(5).convert("L"))
    check_alike(
        saved(veiled), Image.alpha_composite(Image.new("RGBA", veiled.size, "white"), veiled)
    )
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x112] = orientation
        file = saved(noise(6), "JPEG", exif=exif, progressive=orientation > 4)
        check_alike(file, ImageOps.exif_transpose(Image.open(io.BytesIO(file))))


@pytest.mark.parametrize(
    ("size", "tokens"), [((1, 1), 4), ((20, 28), 8), ((640, 480), 48), ((9000, 2), 50)]
)
def test_any_size_is_brought_within_the_limits(serve, talk, size, tokens):
    server = serve({"model.picture_tokens": 50})
    text = talk.count(chatml([{"role": "user", "content": "1"}]) + HEADER)
    assert talk.ask(server, [showing(saved(noise(0, *size)))]).prompt_tokens == text + 2 + tokens


def refusal(server, file):
    reply = server.request("POST", "/v1/chat/completions", {"messages": [showing(file)]})
    assert reply.status == 400
    message = reply.json()["error"]["message"]
    assert "messages[0]" in message
    return message


def test_a_webp_file_is_the_picture_that_pillow_sees(serve, talk):
    server = serve()
    turned = Image.Exif()
    turned[0x112] = 6
    clear = noise(3).convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 0, 40, 40))
    files = [saved(noise(1), "WEBP"), saved(noise(2), "WEBP", lossless=True, exif=turned)]
    for file in [*files, saved(clear, "WEBP", lossless=True)]:
        seen = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
        talk.ask(server, [showing(saved(seen))])
        before = encodings(server)
        assert talk.ask(server, [showing(file)]).read < 30 and encodings(server) == before


def test_bad_pictures_are_named(serve):
    server = serve({"memory.limit": "300M"})
    png, jpeg = saved(noise(0)), saved(noise(0), "JPEG")
    for width, height in [(50000, 50000), (1, 4000000), (6000, 6000)]:
        header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
        huge = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
        assert ("memory.limit" if width == 6000 else f"{width} x {height}") in refusal(server, huge)
    assert "GIF" in refusal(server, saved(noise(0), "GIF"))
    assert "PNG, JPEG or WebP" in refusal(server, b"plain text")
    for cut in (10, 40, 600):
        assert "corrupt or unsupported PNG" in refusal(server, png[:cut])
        assert "corrupt or unsupported JPEG" in refusal(server, jpeg[: 2 * cut])
        assert "corrupt or unsupported WebP" in refusal(server, saved(noise(0), "WEBP")[:cut])


def test_a_model_that_takes_only_text_says_so(serve, write_model, tmp_path):
    file = saved(noise(0))
    dense = write_model(tmp_path / "dense", architecture="llama")
    server = serve(model=dense)
    assert "takes only text" in refusal(server, file)
    assert [each.client.models.list().data[0].pictures for each in (server, serve())] == [
        False,
        True,
    ]
    assert "model.picture_tokens is 0" in refusal(serve({"model.picture_tokens": 0}), file)


def test_a_gguf_file_needs_its_own_mmproj_file(serve, talk, tmp_path):
    model = tiny_models.write_gguf(tmp_path / "a/m.gguf", "qwen35", vision=True)
    assert talk.ask(serve(model=model), [showing(saved(noise(0)))]).prompt_tokens > 99

    projector = model.with_name("mmproj-m.gguf")
    other = tiny_models.write_gguf(tmp_path / "b/m.gguf", "qwen35", vision=True, hidden=96)
    for content in (projector.read_bytes()[:-100], other.with_name(projector.name).read_bytes()):
        projector.write_bytes(content)
        result = run(tmp_path, "serve", model, *set_flags({"server.port": 0}))
        assert result.returncode == 1 and projector.name in result.stderr.splitlines()[-1]
    projector.unlink()
    assert "no mmproj file" in refusal(serve(model=model), saved(noise(0)))
