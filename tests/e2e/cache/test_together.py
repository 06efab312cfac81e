"""Many conversations at once, in a pool too small for them."""

from concurrent.futures import ThreadPoolExecutor

from support.model_kinds import every_kind


@every_kind
def test_sixteen_conversations_that_spill_to_disk_give_what_they_give_alone(
    serve, cold, new_talk, architecture
):
    live = "1200K" if architecture == "gemma4-e" else "600K"  # its tokens take twice as much
    server = serve({"model.context": 1024, "memory.live": live, "memory.cache": 0})

    def converse(seed):
        talk = new_talk(seed, system="7" * 150)
        return talk, [talk.say(server, 60 + 5 * seed) for _ in range(4)]

    with ThreadPoolExecutor(16) as pool:
        conversations = list(pool.map(converse, range(16)))
    for talk, turns in conversations:
        for turn in turns:
            talk.check_answer(cold, turn)
            assert turn.warnings == []
        assert [(turn.source, turn.reason) for turn in turns[1:]].count(("disk", None)) == 3


def test_replies_that_outgrow_the_pool_are_set_aside_and_resumed(serve, cold, talk):
    server = serve({"model.context": 1024, "memory.live": "600K", "memory.cache": 0})
    request = {"max_tokens": 900, "ignore_eos": True, "seed": 1, "logprobs": 1}
    prompts = [talk.digits(100) for _ in range(4)]

    def complete(prompt):
        return server.post("/v1/completions", prompt=prompt, **request)

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(complete, prompts))
    assert "set aside" in server.log()
    for prompt, reply in zip(prompts, replies, strict=True):
        alone = cold.post("/v1/completions", prompt=prompt, cache=False, **request)
        assert reply["choices"] == alone["choices"]
        report = reply["reprise"]
        assert (report["reused"] + report["read"], report["warnings"]) == (100, [])
