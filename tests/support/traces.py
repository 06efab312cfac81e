"""Block traces of several kinds of traffic, and `reprise simulate` on them."""

import itertools
import json
import random

from support.server import run

PAGE = 128 * 1024  # At the 1K a token that `simulate` asks for.


def simulate(scratch, traces, *arguments):
    """The report on the traces, and on any that are in the folder already."""
    for number, trace in enumerate(traces):
        (scratch / f"{number}.json").write_text(json.dumps(trace))
    result = run(scratch, "simulate", ".", "--token-bytes=1K", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def capacities(*pages):
    return "--capacity=" + ",".join(str(count * PAGE) for count in pages)


class Traffic:
    """A trace in the making, whose blocks are pages."""

    def __init__(self, seed=0):
        self.draw = random.Random(seed)
        self.requests = []
        self._ids = itertools.count()

    def new(self, pages):
        return list(itertools.islice(self._ids, pages))

    def send(self, time, conversation, pages, stop="end_turn", **more):
        entry = {"t": time, "conversation": conversation, "in": 128 * len(pages) + 5, "stop": stop}
        self.requests.append(entry | {"hash_ids": pages} | more)

    def trace(self):
        return {"block_size": 128, "requests": self.requests}


def chats(traffic, system_prompts=1, edits=0.0):
    """People who think for a minute or so. After an edit they often go back to the old branch."""
    draw, start = traffic.draw, 0
    openings = [traffic.new(20) for _ in range(system_prompts)]
    for conversation in range(200):
        time = start = start + draw.expovariate(1 / 20)
        pages, other = openings[int(system_prompts * draw.random() ** 2)], None
        while True:
            pages = pages + traffic.new(draw.randint(1, 10))
            traffic.send(time, conversation, pages)
            if draw.random() < 0.15:
                break
            time += draw.lognormvariate(4, 1)
            if other and draw.random() < 0.7:
                pages, other = other, pages
            elif draw.random() < edits:
                pages, other = pages[: draw.randint(20, len(pages))], pages


def chats_of_many_apps(traffic):
    chats(traffic, system_prompts=30)


def chats_with_edits(traffic):
    chats(traffic, edits=0.4)


def one_shots(traffic):
    """Single questions about documents, of which some are popular."""
    documents = [traffic.new(50) for _ in range(60)]
    for number in range(1000):
        document = documents[int(60 * traffic.draw.random() ** 3)]
        traffic.send(3 * number, number, document + traffic.new(traffic.draw.randint(1, 6)))


def chats_beside_a_batch(traffic):
    chats(traffic, system_prompts=3)
    for number in range(500):
        traffic.send(8 * number, 1000 + number, traffic.new(traffic.draw.randint(5, 50)))


def round_robin(traffic):
    prompts = [traffic.new(50) for _ in range(16)]
    for turn in range(400):
        prompts[turn % 16] = prompts[turn % 16] + traffic.new(2)
        traffic.send(5 * turn, turn % 16, prompts[turn % 16], "tool_use")


def agents(traffic, side_requests=0.0):
    """Each has its own pace, and now and then waits for a person and drops its reasoning."""
    draw = traffic.draw
    for conversation in range(40):
        time, pages, pace = 2000 * draw.random(), traffic.new(50), 2 ** draw.uniform(2, 7)
        for _ in range(25):
            pages = pages + traffic.new(3)
            is_done = draw.random() < 0.1
            traffic.send(time, conversation, pages, "end_turn" if is_done else "tool_use")
            if draw.random() < side_requests:
                traffic.send(time + 1, conversation, pages[:10] + traffic.new(5))
            time += draw.lognormvariate(6, 1) if is_done else pace * draw.lognormvariate(0, 0.5)
            if is_done and draw.random() < 0.5:
                pages = pages[:40]


def agents_with_side_requests(traffic):
    agents(traffic, side_requests=0.5)


def changing_pace(traffic):
    """Four agents at a time. Every third set of them is fifty times as fast, or as slow."""
    draw, time = traffic.draw, 0
    for team in range(18):
        prompts = [traffic.new(50) for _ in range(4)]
        for _ in range(60):
            member = draw.randrange(4)
            prompts[member] = prompts[member] + traffic.new(2)
            time += draw.expovariate(1 / (2 if team // 3 % 2 else 100))
            traffic.send(time, 4 * team + member, prompts[member], "tool_use")


def one_person(traffic):
    """A few conversations a day for weeks, so that a large tier is full of old ones. After a break
    the person returns to one of the day's, and now and then edits it, or goes back to a branch."""
    draw, opening, conversations = traffic.draw, traffic.new(20), itertools.count()
    for day in range(25):
        time, talks = 86400 * day, []
        for _ in range(8):
            time += draw.lognormvariate(7.5, 0.7)
            if not talks or draw.random() < 0.4:
                talks.append((next(conversations), [opening]))
            conversation, prompts = draw.choice(talks)
            if draw.random() < 0.3:
                prompts.append(draw.choice(prompts))
            for left in reversed(range(draw.randint(1, 6))):
                prompts.append(prompts[-1] + traffic.new(draw.randint(1, 4)))
                stop = "tool_use" if left else "end_turn"
                traffic.send(time, conversation, prompts[-1], stop, system_tokens=20 * 128)
                time += draw.lognormvariate(2, 1)


def unlabelled_chats(traffic):
    """The whole file then counts as one conversation."""
    chats(traffic, system_prompts=3)
    for request in traffic.requests:
        del request["conversation"]


def trace_of(workload, seed=0):
    traffic = Traffic(seed)
    workload(traffic)
    return traffic.trace()
