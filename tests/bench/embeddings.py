"""Embeddings a second beside llama-server, in interleaved runs over HTTP on the same GGUF files.

python3 tests/bench/embeddings.py MODEL-F16.gguf MODEL-Q8_0.gguf --peer BUILD/bin/llama-server

Each server is stopped while the other is timed, since idle threads may spin.
"""

import argparse
import array
import base64
import contextlib
import random
import shlex
import signal
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

from serving import PROGRAM, post, spread, started

WORDS = """the of and to in a is that for it with as was on by at from harbour winter letter school
engine river market question bridge garden evening measure carried quietly northern remembered
thousand machinery unexpectedly tokenizer parallelism Zürich 1987 3.5% , . ;"""


class Work(NamedTuple):
    name: str
    requests: int
    texts: int  # in each request
    characters: int  # in each text, on average


WORKS = [
    Work("short texts, 256 a request", 2, 256, 60),
    Work("long texts, 32 a request", 1, 32, 1000),
    Work("short texts, one a request", 100, 1, 60),
]


def requests_for(work: Work, draw: random.Random) -> list[list[str]]:
    def text() -> str:
        length = round(work.characters * draw.uniform(0.5, 1.5))
        return " ".join(draw.choices(WORDS.split(), k=length))[:length]

    return [[text() for _ in range(work.texts)] for _ in range(work.requests)]


class Run(NamedTuple):
    seconds: float
    tokens: int
    vectors: list["array.array[float]"]


def run(url: str, process: "subprocess.Popen[bytes]", requests: list[list[str]]) -> Run:
    process.send_signal(signal.SIGCONT)
    timed = [
        post(f"{url}/v1/embeddings", {"input": texts, "encoding_format": "base64"})
        for texts in requests
    ]
    process.send_signal(signal.SIGSTOP)
    items = [item for _, reply in timed for item in reply["data"]]
    return Run(
        sum(seconds for seconds, _ in timed),
        sum(reply["usage"]["prompt_tokens"] for _, reply in timed),
        [array.array("f", base64.b64decode(item["embedding"])) for item in items],
    )


def least_cosine(ours: Run, theirs: Run) -> float:
    return min(
        sum(x * y for x, y in zip(a, b, strict=True))
        for a, b in zip(ours.vectors, theirs.vectors, strict=True)
    )


def compare(model: Path, options: argparse.Namespace) -> None:
    settings = [
        "use.backend=cpu",
        "model.weights=as-stored",
        f"plugin.cpu.threads={options.threads}",
    ]
    threads = ["-t", options.threads, "-tb", options.threads]
    commands = [
        [options.program, "serve", model, *(f"--set={it}" for it in settings)],
        [options.peer, "-m", model, "--embeddings", *threads, *shlex.split(options.peer_arguments)],
    ]
    draw = random.Random(0)
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(started(command)) for command in commands]
        for url, process in servers:
            run(url, process, requests_for(WORKS[0], draw)[:1])
        for work in WORKS:
            rounds = []
            for number in range(options.rounds):
                requests = requests_for(work, draw)
                # Who goes first alternates, so that a drift in the machine's speed favours neither.
                order = [number % 2, 1 - number % 2]
                done = {side: run(*servers[side], requests) for side in order}
                rounds.append((done[0], done[1]))
            mine, peer = (
                statistics.median(pair[side].tokens / pair[side].seconds for pair in rounds)
                for side in (0, 1)
            )
            ratios = [theirs.seconds / ours.seconds for ours, theirs in rounds]
            cosine = min(least_cosine(*pair) for pair in rounds)
            print(
                f"{model.name}, {work.name}: {mine:.0f} against {peer:.0f} tokens/s;"
                f" ratio {spread(ratios, 2)}; cosine {cosine:.5f} at least",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--peer-arguments", default="")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for model in options.models:
        compare(model, options)


if __name__ == "__main__":
    main()
