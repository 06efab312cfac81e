"""Pictures that are tiles with text between them, on a tiny SmolVLM."""

import pytest
from PIL import Image

from support import tiny_smolvlm
from support.command import build_folder
from support.pictures import encodings, noise, saved, show, showing
from support.plugins import check, faults_and_gaps
from support.server import run, set_flags

pytestmark = pytest.mark.parametrize("architecture", ["llama"], indirect=True, scope="session")


@pytest.fixture(scope="module")
def model(write_model, tmp_path_factory):
    return tiny_smolvlm.write_folder(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def cold(serve):
    """The session's own serves another model."""
    return serve({"use.tiers": []})


def tokens_of(rows, columns):
    """Each tile has two marks, each row ends in a line break, and one mark ends the picture."""
    thumbnail = tiny_smolvlm.TILE_TOKENS + 3
    return thumbnail + (rows * (columns * (thumbnail - 1) + 1) if rows * columns > 1 else 0)


def test_each_turn_reads_only_its_new_text_and_picture(serve, cold, talk):
    around = talk.count(f"<end_of_utterance>\nUser: {'0' * 20}<end_of_utterance>\nAssistant:")
    shapes = [((88, 72), (4, 4)), ((30, 90), (4, 2)), ((500, 20), (1, 4))]
    for restart in range(2):
        server = serve()
        for seed, (size, grid) in enumerate(shapes):
            turn = show(talk, server, noise(10 * restart + seed, *size))
            if len(talk.messages) > 2:
                # With the last token of the reply.
                assert (turn.read, turn.reason) == (around + tokens_of(*grid) + 1, None)
                assert (turn.source == "disk") == (seed == 0)
            talk.check_answer(cold, turn)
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
    assert turns[0].prompt_tokens < edited.reused <= turns[1].prompt_tokens - tokens_of(4, 4)
    assert edited.logprobs != turns[2].logprobs
    talk.check_answer(cold, edited)
    assert encodings(server) == 4


def test_a_prompt_goes_on_from_a_page_that_ends_within_a_tile(serve, cold, talk):
    """The question follows the picture, and only whole pages of it are on disk."""

    def ask(server, question):
        message = showing(saved(noise(0)))
        message["content"].append({"type": "text", "text": question})
        return talk.ask(server, [message])

    server = serve()
    ask(server, "1" * 200)
    assert server.stop() == 0
    turn = ask(serve(), "2")
    assert (turn.reused, turn.source) == (256, "disk")
    talk.check_answer(cold, turn)


@pytest.mark.parametrize(
    ("budget", "grids"),
    [
        (1024, [(4, 4), (2, 4), (4, 1)]),
        (16 * 8, [(2, 2), (2, 4), (4, 1)]),
        (16 * 3, [(1, 1), (1, 2), (3, 1)]),
        (16, [(1, 1), (1, 1), (1, 1)]),
    ],
)
def test_a_smaller_budget_gives_fewer_tiles(serve, talk, budget, grids):
    server = serve({"model.picture_tokens": budget})
    text = talk.ask(server, [{"role": "user", "content": "1"}]).prompt_tokens
    for size, grid in zip([(1, 1), (640, 300), (1, 9000)], grids, strict=True):
        turn = talk.ask(server, [showing(saved(Image.new("RGB", size)))])
        assert turn.prompt_tokens == text + tokens_of(*grid)


def test_the_tokens_of_many_tiny_files_are_charged_before_they_are_built(serve, tmp_path):
    """The same body fits if each of its pictures is one tile."""
    message = showing(saved(Image.new("RGB", (1, 1))))
    message["content"] = message["content"][-1:] * 4000
    size = {"longest_edge": 16 * tiny_smolvlm.TILE}
    model = tiny_smolvlm.write_folder(tmp_path / "many tiles", size=size)
    for budget, status in [(16, 200), (4096, 413)]:
        server = serve({"memory.limit": "200M", "model.picture_tokens": budget}, model)
        reply = server.request("POST", "/apply-template", {"messages": [message]})
        assert reply.status == status, reply.body[:300]


def test_settings_that_cannot_be_kept_are_named(model, tmp_path, serve):
    result = run(tmp_path, "serve", model, *set_flags({"model.picture_tokens": 15}))
    assert result.returncode == 1 and "at least 16 tokens" in result.stderr.splitlines()[-1]
    bicubic = tiny_smolvlm.write_folder(tmp_path / "bicubic", resample=3)
    assert "pictures will be refused" in (log := serve(model=bicubic).log()) and "resample" in log


@pytest.mark.parametrize("name", ["smolvlm", "idefics3"])
def test_its_plugins_keep_every_rule(name, model, tmp_path):
    found = check(tmp_path, build_folder() / f"lib/reprise/plugins/{name}.so", "--model", model)
    assert faults_and_gaps(found) == {}
