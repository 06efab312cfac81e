"""What a warm agent turn costs outside the backend: HTTP, parsing, rendering, tokenizing, lookup.

python3 tests/bench/warm_turn.py MODEL [--set model.template=FILE]

The conversation is read once, to leave its records, so a small model serves best.
"""

import argparse
import re
import statistics
import tempfile
from pathlib import Path
from typing import Any

from serving import PROGRAM, get, post, serving, spread

SOURCES = sorted((Path(__file__).resolve().parents[2] / "core").rglob("*.cpp"))
RESULT_CHARACTERS = 1500


def tool(number: int) -> dict[str, Any]:
    fields = {
        f"field{n}": {"type": "string", "description": "Says where to look."} for n in range(8)
    }
    schema = {"type": "object", "properties": fields}
    return {"name": f"read{number}", "description": "Reads a file. " * 10, "input_schema": schema}


def tool_round(number: int) -> list[dict[str, Any]]:
    source = SOURCES[number % len(SOURCES)]
    call = {
        "type": "tool_use",
        "id": f"c{number}",
        "name": "read0",
        "input": {"field0": source.name},
    }
    text = source.read_text()[:RESULT_CHARACTERS]
    result = {"type": "tool_result", "tool_use_id": f"c{number}", "content": text}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def backend_seconds(url: str) -> float:
    return float(re.findall(r"^reprise_step_seconds_total (.*)", get(f"{url}/metrics"), re.M)[0])


def measure(url: str, tokens: int, rounds: int) -> None:
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Review this code."}]
    body = {"model": "any", "messages": messages, "tools": [tool(n) for n in range(20)]}

    def count() -> tuple[float, Any]:
        return post(f"{url}/v1/messages/count_tokens", body)

    def report(label: str) -> None:
        times = [count()[0] * 1000 for _ in range(rounds)]
        print(f"{label}: median {statistics.median(times):.1f} ms, least {min(times):.1f} ms")

    while count()[1]["input_tokens"] < tokens:
        messages += tool_round(len(messages) // 2)
    print(f"{count()[1]['input_tokens']} tokens in {len(messages)} messages")
    report("counting its tokens, never seen")

    def turn() -> float:
        before = backend_seconds(url)
        seconds, reply = post(f"{url}/v1/messages", body | {"max_tokens": 2, "temperature": 0})
        messages.append({"role": "assistant", "content": reply["content"]})
        messages.append({"role": "user", "content": "Go on."})
        return 1000 * (seconds - (backend_seconds(url) - before))

    turn()
    outside = [turn() for _ in range(rounds)]
    print(f"a warm turn, less its time in the backend: {spread(outside, 1)} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--tokens", type=int, default=30000)
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as pages:
        settings = [f"plugin.disk.path={pages}", f"model.context={options.tokens + 4096}"]
        with serving(options.program, options.model, *settings, *options.set) as url:
            measure(url, options.tokens, options.rounds)


if __name__ == "__main__":
    main()
