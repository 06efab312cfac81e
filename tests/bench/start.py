"""From a second start to the first token, beside llama-server; and the peak of resident memory.

python3 tests/bench/start.py MODEL.gguf --peer PATH/llama-server
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

from serving import PROGRAM, get, post, running, spread


def first_token(command: list[object]) -> float:
    start = time.perf_counter()
    with running(command) as url:
        post(f"{url}/v1/completions", {"prompt": "Once upon a time", "max_tokens": 1})
        return time.perf_counter() - start


def peak_memory(command: list[object], tokens: int, cache: bool) -> str:
    with running(command) as url:
        prompt = random.Random(cache).choices(range(100, 10000), k=tokens - 16)
        post(f"{url}/v1/completions", {"prompt": prompt, "max_tokens": 16, "cache": cache})
        memory = json.loads(get(f"{url}/health"))["memory"]
    parts = {part["name"]: part["bytes"] for part in memory["accounts"][0]["parts"]}
    needed = (
        parts["weights"] + tokens * memory["plan"]["token_bytes"] + memory["plan"]["state_bytes"]
    )
    peak = memory["peak_resident"]
    return f"{peak >> 20} MiB, {peak / needed - 1:.1%} over weights, keys, values and state"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--context", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as pages:
        ours = [options.program, "serve", options.model, f"--set=model.context={options.context}"]
        ours += [f"--set=plugin.disk.path={pages}"]
        theirs = [options.peer, "-m", options.model, "-c", options.context, "--no-warmup"]
        # The first round fills the page cache.
        times = [(first_token(ours), first_token(theirs)) for _ in range(options.rounds + 1)][1:]
        mine, peer = zip(*times, strict=True)
        print(f"first token: {spread(mine, 2)} s against {spread(peer, 2)} s")
        for cache in (True, False):
            print(f"peak at a full context, {cache=}: {peak_memory(ours, options.context, cache)}")


if __name__ == "__main__":
    main()
