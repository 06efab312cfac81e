"""Prefill and decode speed beside a llama-bench program, in interleaved runs on one GGUF file.

python3 tests/bench/against_peer.py MODEL.gguf --peer PATH/llama-bench --peer-arguments="-rtr 1"
"""

import argparse
import json
import shlex
import statistics
import subprocess
from pathlib import Path
from typing import Any

from serving import PROGRAM


def run_json(*command: object) -> Any:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{result.stderr[-2000:]}")
    return json.loads(result.stdout)


def ours(options: argparse.Namespace) -> dict[str, float]:
    report = run_json(
        options.program,
        "bench",
        options.model,
        "--json",
        "--repeats=1",
        f"--prefill={options.prefill}",
        f"--decode={options.decode}",
        f"--set=plugin.cpu.threads={options.threads}",
        "--set=model.weights=as-stored",
    )
    return {result["work"]: result["tokens_per_second"] for result in report["results"]}


def theirs(options: argparse.Namespace) -> dict[str, float]:
    sizes = ["-p", options.prefill, "-n", options.decode, "-t", options.threads, "-r", 1]
    extra = shlex.split(options.peer_arguments)
    report = run_json(options.peer, "-m", options.model, "-o", "json", *sizes, *extra)
    return {"decode" if result["n_gen"] else "prefill": result["avg_ts"] for result in report}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--peer-arguments", default="")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--decode", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    # Who goes first alternates, so that a drift in the machine's speed favours neither.
    rounds = [
        {side: side(options) for side in ((ours, theirs) if index % 2 else (theirs, ours))}
        for index in range(options.rounds)
    ]
    for work in rounds[0][ours]:
        ratios = [each[ours][work] / each[theirs][work] for each in rounds]
        mine, peer = (statistics.median(r[side][work] for r in rounds) for side in (ours, theirs))
        print(
            f"{work}: {mine:.1f} against {peer:.1f} tokens/s; ratio {statistics.median(ratios):.2f}"
            f" ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
