"""Pictures on tiny models of Gemma 4, where a picture's tokens may see each other, and of Qwen4."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import tiny_gemma_vision, tiny_models
from support.command import build_folder
from support.pictures import encodings, noise, part_with, saved, show, showing
from support.plugins import check, faults_and_gaps
from support.server import Server, run, set_flags
from support.talk import HEADER, chatml

PAGE = 128
GEMMA_TOKENS = 15 * 18  # of a picture from `noise`, which is more than an ordinary step takes


@pytest.fixture(scope="module")
def model(request, tmp_path_factory):
    path, form = tmp_path_factory.mktemp("models") / "tiny", getattr(request, "param", "dense")
    if form == "qwen4":
        return tiny_models.write_folder(path, form, vision=True, context=16384, head_size=32)
    return tiny_gemma_vision.write_folder(path, form, context=16384)


@pytest.fixture(scope="module")
def cold(model, tmp_path_factory):
    settings = {"use.tiers": [], "plugin.cpu.threads": 1}
    with Server(model, tmp_path_factory.mktemp("cold"), settings) as server:
        yield server


def with_picture(seed, before, after):
    texts = [{"type": "text", "text": text} for text in (before, after)]
    return [{"role": "user", "content": [texts[0], part_with(saved(noise(seed))), texts[1]]}]


@pytest.mark.parametrize(
    ("model", "tokens"),
    [*((form, GEMMA_TOKENS) for form in tiny_gemma_vision.FORMS), ("qwen4", 9 * 11)],
    indirect=["model"],
    scope="module",
)
def test_each_turn_reads_only_its_new_text_and_picture(serve, cold, talk, tokens):
    around = talk.count(chatml([{"role": "user", "content": "0" * 20}]) + HEADER + "<|im_end|>\n")
    for restart in range(2):
        server = serve()
        for seed in range(2):
            turn = show(talk, server, noise(10 * restart + seed))
            if len(talk.messages) > 2:
                # With the two marks around the picture, and the last token of the reply.
                assert (turn.read, turn.reason) == (around + tokens + 2 + 1, None)
            talk.append(server)
        talk.check_answer(cold, talk.last)
        assert encodings(server) == 2
        assert server.stop() == 0


def test_a_prompt_goes_on_from_a_page_that_ends_within_a_picture(serve, cold, talk):
    server = serve()
    talk.ask(server, with_picture(0, "1" * 20, "2" * 40))
    assert server.stop() == 0
    server = serve()
    same = talk.ask(server, with_picture(0, "1" * 20, "3" * 40))
    assert same.reused == 2 * PAGE < GEMMA_TOKENS
    talk.check_answer(cold, same)

    # The first tokens of a picture have seen its last, so another picture has none of them.
    changed = noise(0)
    changed.putpixel((87, 71), (1, 2, 3))
    other = talk.ask(server, [showing(saved(changed), "1" * 20)])
    assert other.reused < 40
    talk.check_answer(cold, other)


def test_requests_side_by_side_have_the_bits_that_they_have_alone(serve, cold, talk):
    """They show pictures at every place in a step, while others decode, prefill or hang up."""
    server = serve({"server.slots": 4})
    prompts = [with_picture(seed % 3, talk.digits(29 * seed), "1") for seed in range(6)]
    prompts += [[{"role": "user", "content": talk.digits(length)}] for length in (5, 450)]

    def hang_up(messages):
        body = {"messages": messages, "stream": True}
        connection = server.begin("POST", "/v1/chat/completions", body)
        connection.getresponse()
        connection.close()

    with ThreadPoolExecutor(2 * len(prompts)) as pool:
        gone = pool.map(hang_up, prompts[::2])
        turns = list(pool.map(lambda messages: talk.ask(server, messages), prompts))
        list(gone)
    for turn in turns:
        talk.check_answer(cold, turn)
    assert "failed" not in server.log()


def test_replies_that_outgrow_the_pool_are_set_aside_and_resumed(serve, cold):
    settings = {"model.context": 1024, "server.slots": 4, "memory.live": "800K", "memory.cache": 0}
    server = serve(settings | {"use.tiers": []})

    def reply(seed, server=server, **fields):
        request = {"max_tokens": 700, "ignore_eos": True, "seed": 1, "logprobs": True} | fields
        messages = with_picture(seed, "1" * seed, "2")
        return server.post("/v1/chat/completions", messages=messages, **request)["choices"]

    with ThreadPoolExecutor(5) as pool:
        together = list(pool.map(reply, range(5)))
    assert re.search(r"set_aside_total [1-9]", server.request("GET", "/metrics").body.decode())
    assert together == [reply(seed, cold, cache=False) for seed in range(5)]


@pytest.mark.parametrize("name", ["gemma4", "gemma4-image"])
def test_its_plugins_keep_every_rule(name, model, tmp_path):
    found = check(tmp_path, build_folder() / f"lib/reprise/plugins/{name}.so", "--model", model)
    assert faults_and_gaps(found) == {}


def test_settings_that_cannot_be_kept_are_named(model, serve, tmp_path):
    for settings, cause in [
        ({"model.picture_tokens": 69}, "raise model.picture_tokens"),
        ({"plugin.gemma4-image.tokens": 1120}, "raise model.picture_tokens"),
        ({"plugin.gemma4-image.tokens": 300}, "70, 140, 280, 560 or 1120"),
    ]:
        result = run(tmp_path, "serve", model, *set_flags(settings | {"server.port": 0}))
        assert result.returncode == 1 and cause in result.stderr

    for key, changed in {
        "hidden_activation": tiny_gemma_vision.write_folder(tmp_path / "gemma"),
        "hidden_act": tiny_models.write_folder(tmp_path / "qwen", "qwen4", vision=True),
    }.items():
        config = json.loads((changed / "config.json").read_text())
        config["vision_config"][key] = "relu"
        (changed / "config.json").write_text(json.dumps(config))
        assert f"vision_config.{key} = relu" in serve(model=changed).log()
