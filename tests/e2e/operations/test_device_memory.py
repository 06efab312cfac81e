"""A device's memory through the server: how much is taken, and what happens when it runs out."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import tiny_models
from support.doctor import MIB, doctor, on_a_card, parts

RAW = "/v1/completions"
COSTLY = 77


def body(prompt, max_tokens=2):
    return {"prompt": prompt, "max_tokens": max_tokens, "temperature": 0, "ignore_eos": True}


@pytest.mark.parametrize(
    ("settings", "is_modest"),
    [({}, True), ({"memory.cache": "6M"}, False), ({"use.tiers": "off"}, False)],
    ids=["automatic", "given", "no tier"],
)
def test_finished_conversations_keep_to_a_quarter_of_the_card(start, tmp_path, settings, is_modest):
    model = tiny_models.write_folder(tmp_path / "model", layers=8, head_size=64)
    server = start(on_a_card("16M", threads=2) | {"cache.persist_every": "0s"} | settings, model)
    quarter = 4 * MIB // server.health()["memory"]["plan"]["token_bytes"]
    prompts = [[number] * 300 for number in range(1, 7)]
    assert quarter < 300 * len(prompts)
    for prompt in prompts:
        server.post(RAW, **body(prompt))
    assert (server.health()["cache"]["resident"]["tokens"] <= quarter) == is_modest
    assert (f"resident, up to {quarter} tokens, or as many" in server.log()) == is_modest
    for prompt in prompts:
        assert server.post(RAW, **body([*prompt, 9]))["reprise"]["reused"] >= 299
    empty, most = re.search(
        r"holds (\S+) MiB with its pool empty, and (\S+)", server.log()
    ).groups()
    card = server.health()["memory"]["accounts"][1]
    pool = parts(card)["memory.live"] + parts(card).get("memory.cache", 0)
    assert float(most) == pytest.approx(card["total"] / MIB, abs=0.1)
    assert float(empty) == pytest.approx((card["total"] - pool) / MIB, abs=0.1)


@pytest.mark.parametrize("hopeless", [[5] * 1100, [5, COSTLY, 5]], ids=["pool", "step"])
def test_running_out_of_memory_fails_only_the_request_that_cannot_fit(start, tmp_path, hopeless):
    model = tiny_models.write_folder(tmp_path / "model")
    card = on_a_card("1G", granted=1024, costly=COSTLY)
    server = start(card | {"cache.persist_every": "0s"}, model)
    asked = [body([number] * 600, 8) | {"logit_bias": {COSTLY: -100}} for number in (1, 2, 3)]
    with ThreadPoolExecutor(4) as pool:
        every = [asked[0], body(hopeless), *asked[1:]]
        replies = list(pool.map(lambda it: server.request("POST", RAW, it), every))
    failed = replies.pop(1)
    assert failed.status == 500 and "out of memory" in failed.json()["error"]["message"]
    for request, reply in zip(asked, replies, strict=True):
        again = server.post(RAW, **request)
        assert again["choices"] == reply.json()["choices"]
        assert reply.json()["reprise"]["read"] == 600 and again["reprise"]["reused"] >= 512


def test_a_smaller_step_is_taken_before_the_context_is_cut_or_refused(tmp_path):
    model = tiny_models.write_folder(tmp_path / "model", feed_forward=8192, context=16384)

    def planned(memory, step, **settings):
        memory = doctor(tmp_path, model, settings=on_a_card(memory, step=step) | settings)["memory"]
        return memory["plan"]["context"], parts(memory["accounts"][1])

    roomy = {step: planned("1G", step)[1] for step in (256, 512, 1024)}
    scratch = {step: it["scratch"] for step, it in roomy.items()}
    assert scratch[256] + MIB < scratch[512] < scratch[1024]
    for step, it in roomy.items():
        enough = it["weights"] + it["scratch"] + it["memory.live"] // 4 + 4096
        for settings in ({}, {"model.context": 16384}):
            context, held = planned(enough, 1024, **settings)
            assert (context, held["scratch"]) == (16384, scratch[step])


@pytest.mark.parametrize("unified", [False, True])
def test_several_models_in_unified_memory_keep_to_the_limit(start, tmp_path, unified):
    model = tiny_models.write_folder(tmp_path / "model", context=400_000)
    tables = {f"models.{name}.source": str(model) for name in "ab"}
    server = start(
        tables
        | on_a_card("4G", unified=unified)
        | {"memory.limit": "620M", "model.context": 400_000},
        None,
    )
    for name in "ab":
        server.post(RAW, model=name, **body([1]))
    health = server.health()
    host, card = health["memory"]["accounts"]
    assert (host["unified"], card["unified"]) == (False, unified)
    assert host["total"] <= 620 * MIB
    loaded = [it for it in health["models"] if it["state"] == "loaded"]
    assert len(loaded) == (1 if unified else 2)
    held = [it for it in host["parts"] + ([] if unified else card["parts"]) if "model" in it]
    assert sum(it["bytes"] for it in loaded) == sum(it["bytes"] for it in held)
