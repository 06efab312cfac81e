"""A GPU backend's speed beside llama-bench on the same ggml, in interleaved runs.

python3 tests/bench/gpu.py vulkan MODEL.gguf --peer PATH/llama-bench

With --server PATH/llama-server it also times replies over HTTP: one, and four at once.
"""

import argparse
import json
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from serving import PROGRAM, post, running

DEVICE_NAMES = {"cuda": "CUDA", "metal": "MTL", "vulkan": "Vulkan"}
TARGET = 0.95
RUNS = 3
STREAMS = 4


def report_of(command: list[object]) -> Any:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{result.stderr[-2000:]}")
    return json.loads(result.stdout)


def our_settings(options: argparse.Namespace) -> list[str]:
    device = f"--set=plugin.{options.backend}.device={options.device}"
    return [f"--profile={options.backend}", "--set=model.weights=as-stored", device]


def their_settings(options: argparse.Namespace) -> list[object]:
    device = f"{DEVICE_NAMES[options.backend]}{options.device}"
    return ["-m", options.model, "-fa", 1, "-dev", device]


def served(command: list[object], tokens: int) -> dict[str, float]:
    """The rate of all streams together, after a run that is not timed."""
    rates = {}
    with running(command) as url, ThreadPoolExecutor(STREAMS) as pool:

        def ask(first: int) -> None:
            body = {"prompt": list(range(first, first + 16)), "max_tokens": tokens}
            _, reply = post(f"{url}/v1/completions", body | {"temperature": 0, "ignore_eos": True})
            if reply["usage"]["completion_tokens"] != tokens:
                raise SystemExit(f"{command[0]} ended a reply early")

        for run, streams in enumerate((1, 1, STREAMS, STREAMS), 1):
            start = time.perf_counter()
            list(pool.map(ask, range(100 * run, 100 * run + streams)))
            rates[f"served, {streams} at once"] = streams * tokens / (time.perf_counter() - start)
    return rates


def ours(options: argparse.Namespace) -> dict[str, float]:
    """The first runs compile and record the kernels, on both sides, so only the last counts."""
    report = report_of(
        [options.program, "bench", options.model, "--json", f"--repeats={RUNS}", "--no-ceilings"]
        + [f"--prefill={options.prefill}", f"--decode={options.decode}", *our_settings(options)]
        + ["--no-ops"]
    )
    print(f"reprise ran on {report['backend']}", flush=True)
    rates = {result["work"]: result["runs"][-1] for result in report["results"]}
    if not options.server:
        return rates
    settings = ["--set=use.drafter=off", "--set=use.tiers=[]", "--set=model.context=4096"]
    command = [options.program, "serve", options.model, *our_settings(options), *settings]
    return rates | served(command, options.decode)


def theirs(options: argparse.Namespace) -> dict[str, float]:
    report = report_of(
        [options.peer, *their_settings(options), "-o", "json", "-r", RUNS]
        + ["-p", options.prefill, "-n", options.decode]
    )
    rates = {"decode" if it["n_gen"] else "prefill": it["samples_ts"][-1] for it in report}
    if not options.server:
        return rates
    command = [options.server, *their_settings(options), "-np", STREAMS, "-c", STREAMS * 4096]
    return rates | served(command, options.decode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=DEVICE_NAMES)
    parser.add_argument("model", type=Path)
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--server", type=Path)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--device", type=int, default=0)
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--decode", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    orders = [(ours, theirs), (theirs, ours)]
    rounds = [{side: side(options) for side in orders[i % 2]} for i in range(options.rounds)]
    for work in rounds[0][ours]:
        ratios = sorted(each[ours][work] / each[theirs][work] for each in rounds)
        speed = statistics.median(each[ours][work] for each in rounds)
        print(
            f"{work}: {speed:.1f} tokens/s, {statistics.median(ratios):.2f} times llama.cpp"
            f" ({ratios[0]:.2f} to {ratios[-1]:.2f}); the target is {TARGET}"
        )


if __name__ == "__main__":
    main()
