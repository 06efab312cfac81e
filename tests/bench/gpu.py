"""A GPU backend's speed beside llama-bench on the same ggml, in interleaved runs.

python3 tests/bench/gpu.py vulkan MODEL.gguf --peer PATH/llama-bench
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "bin" / "reprise"
DEVICE_NAMES = {"cuda": "CUDA", "metal": "MTL", "vulkan": "Vulkan"}
TARGET = 0.9


def report_of(command: list[object]) -> Any:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{result.stderr[-2000:]}")
    return json.loads(result.stdout)


def ours(options: argparse.Namespace) -> dict[str, float]:
    """The first run compiles the kernels. llama-bench leaves that one out by itself."""
    report = report_of(
        [options.program, "bench", options.model, "--json", "--repeats=2"]
        + [f"--prefill={options.prefill}", f"--decode={options.decode}"]
        + [f"--profile={options.backend}", "--set=model.weights=as-stored"]
        + [f"--set=plugin.{options.backend}.device={options.device}"]
    )
    print(f"reprise ran on {report['backend']}", flush=True)
    return {result["work"]: result["runs"][-1] for result in report["results"]}


def theirs(options: argparse.Namespace) -> dict[str, float]:
    device = f"{DEVICE_NAMES[options.backend]}{options.device}"
    report = report_of(
        [options.peer, "-m", options.model, "-o", "json", "-r", 1, "-fa", 1, "-dev", device]
        + ["-p", options.prefill, "-n", options.decode]
    )
    return {"decode" if result["n_gen"] else "prefill": result["avg_ts"] for result in report}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=DEVICE_NAMES)
    parser.add_argument("model", type=Path)
    parser.add_argument("--peer", type=Path, required=True)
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
            f"{work}: {speed:.1f} tokens/s, {statistics.median(ratios):.2f} times llama-bench"
            f" ({ratios[0]:.2f} to {ratios[-1]:.2f}); the target is {TARGET}"
        )


if __name__ == "__main__":
    main()
