"""Speed beside a build of llama.cpp or ik_llama.cpp, in interleaved runs on one GGUF file.

python3 tests/bench/against_peer.py MODEL.gguf --peer BUILD/bin --peer-arguments="-rtr 1"

The folder has llama-bench, which times `short`, and llama-batched-bench, for `streams` and `deep`.
"""

import argparse
import json
import re
import shlex
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from serving import PROGRAM, spread

# For each row of the table: what `reprise bench --json` gives. A peer gives only tokens a second.
Rates = dict[str, dict[str, float]]
PREFILL, DECODE, STREAMS = 512, 64, 4


def absolute(path: str) -> Path:
    return Path(path).absolute()


def output_of(*command: object) -> str:
    with tempfile.TemporaryDirectory() as scratch:  # A peer may leave a log where it runs.
        result = subprocess.run(
            list(map(str, command)), cwd=scratch, capture_output=True, text=True
        )
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{result.stderr[-2000:]}")
    return result.stdout + (result.stderr if str(command[0]).endswith("batched-bench") else "")


def row_names(work: str, depth: int) -> list[str]:
    return {
        "short": [f"prefill {PREFILL}", "decode"],
        "streams": [f"{STREAMS} streams"],
        "deep": [f"prefill {depth}", f"decode at {depth}"],
    }[work]


def ours(work: str, options: argparse.Namespace) -> Rates:
    sizes = {
        "short": [f"--prefill={PREFILL}", f"--decode={DECODE}"],
        "streams": ["--prefill=0", f"--decode={DECODE}", "--depth=32", f"--streams={STREAMS}"],
        "deep": ["--prefill=0", f"--decode={DECODE}", f"--depth={options.depth}"],
    }[work]
    settings = [f"plugin.cpu.threads={options.threads}", f"plugin.cpu.isa={options.isa}"]
    flags = [f"--set={it}" for it in [*settings, "use.backend=cpu", "model.weights=as-stored"]]
    report = output_of(
        options.program, "bench", options.model, "--json", "--repeats=1", "--no-ops", *sizes, *flags
    )
    names = row_names(work, options.depth)
    results = json.loads(report)["results"][-len(names) :]
    return dict(zip(names, results, strict=True))


def theirs(work: str, options: argparse.Namespace) -> Rates:
    common = ["-m", options.model, "-t", options.threads]
    if work == "short":
        sizes = ["-p", PREFILL, "-n", DECODE, "-r", 1, "-o", "json"]
        extra = shlex.split(options.peer_arguments)
        report = json.loads(output_of(options.peer / "llama-bench", *common, *sizes, *extra))
        rates = [result["avg_ts"] for result in report]
    else:
        depth, streams = (options.depth, 1) if work == "deep" else (32, STREAMS)
        sizes = ["-npp", depth, "-ntg", DECODE, "-npl", streams, "-c", streams * (depth + 256)]
        # This program's switches take no value.
        extra = shlex.split(options.peer_arguments.replace("-rtr 1", "-rtr"))
        table = output_of(
            options.peer / "llama-batched-bench", *common, *sizes, "-tb", options.threads, *extra
        )
        cells = re.findall(r"^\|([ \d.|]+)\|$", table, re.MULTILINE)[-1].split("|")
        rates = [float(cells[5]), float(cells[7])][work == "streams" :]
    names = row_names(work, options.depth)
    return {name: {"tokens_per_second": rate} for name, rate in zip(names, rates, strict=True)}


def compare(work: str, options: argparse.Namespace) -> None:
    # Who goes first alternates, so that a drift in the machine's speed favours neither.
    orders: list[list[Callable[[str, argparse.Namespace], Rates]]] = [
        [theirs, ours],
        [ours, theirs],
    ]
    rounds = [{side: side(work, options) for side in orders[i % 2]} for i in range(options.rounds)]
    for name in row_names(work, options.depth):
        results = [each[ours][name] for each in rounds]
        mine, peer = (
            [each[side][name]["tokens_per_second"] for each in rounds] for side in (ours, theirs)
        )
        ratios = [a / b for a, b in zip(mine, peer, strict=True)]
        share = statistics.median(result["share_of_ceiling"] for result in results)
        gains = [result["times_one_stream"] for result in results if work == "streams"]
        print(
            f"{name}: {statistics.median(mine):.1f} against {statistics.median(peer):.1f} tokens/s;"
            f" ratio {spread(ratios, 2)}; {share:.0%} of the ceiling"
            + (f"; {spread(gains, 2)} times our one stream" if gains else ""),
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=absolute)
    parser.add_argument("--peer", type=absolute, required=True)
    parser.add_argument("--peer-arguments", default="")
    parser.add_argument("--program", type=absolute, default=PROGRAM)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--isa", default="auto")
    works = ["short", "streams", "deep"]
    parser.add_argument("--work", nargs="+", choices=works, default=works)
    parser.add_argument("--depth", type=int, default=8192)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for work in options.work:
        compare(work, options)


if __name__ == "__main__":
    main()
