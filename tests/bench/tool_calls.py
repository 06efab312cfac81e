"""How often a server gives the right calls, on cases of the Berkeley Function Calling Leaderboard.

    python tests/bench/tool_calls.py CASES.jsonl http://127.0.0.1:8080 [--reasoning]

Any server with Chat Completions will do. Each case is one greedy request. It is right if the calls
pair off with the accepted ones, in any order; a case that accepts none is right without a call.
A second count also takes the <tool_call> blocks that a server left in the text, which tells a
fault of its parser from one of its prompt or of the model.
"""

import argparse
import collections
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from serving import post

Json = dict[str, Any]
TYPES = {"dict": "object", "float": "number", "tuple": "array"}
OPTIONAL = ""  # Among an argument's accepted values.


def as_json_schema(schema: Any) -> Any:
    if isinstance(schema, list):
        return [as_json_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: as_json_schema(value) for key, value in schema.items()}
    if result.get("type") == "any":
        del result["type"]
    elif isinstance(result.get("type"), str):
        result["type"] = TYPES.get(result["type"], result["type"])
    return result


def is_value(given: Any, accepted: Any) -> bool:
    """Types count. As on the leaderboard, a string's case, spaces and punctuation do not."""
    if isinstance(accepted, dict):
        return isinstance(given, dict) and are_arguments(given, accepted)
    if isinstance(accepted, list):
        same_length = isinstance(given, list) and len(given) == len(accepted)
        return same_length and all(map(is_value, given, accepted))
    if isinstance(accepted, str) and isinstance(given, str):
        return len({re.sub(r"[ ,./\-_*^]", "", text).lower() for text in (given, accepted)}) == 1
    return isinstance(given, bool) == isinstance(accepted, bool) and bool(given == accepted)


def are_arguments(given: Json, accepted: Json) -> bool:
    return given.keys() <= accepted.keys() and all(
        any(is_value(given[key], value) for value in values) if key in given else OPTIONAL in values
        for key, values in accepted.items()
    )


def pair_off(calls: list[tuple[str, Json]], accepted: list[Json]) -> bool:
    if not calls or not accepted:
        return not calls and not accepted
    (name, arguments), *rest = calls
    return any(
        name in one
        and are_arguments(arguments, one[name])
        and pair_off(rest, accepted[:index] + accepted[index + 1 :])
        for index, one in enumerate(accepted)
    )


def calls_in_text(text: str) -> list[tuple[str, Json]]:
    blocks = re.findall(r"<tool_call>(.*?)</tool_call>", text, re.DOTALL)
    try:
        return [(call["name"], dict(call["arguments"])) for call in map(json.loads, blocks)]
    except (KeyError, TypeError, ValueError):
        return []


def play(url: str, case: Json, reasoning: bool) -> tuple[bool, bool, Any]:
    """Whether the reply is right, whether it is with the calls in its text, and the reply."""
    body = {
        "messages": case["question"][0],
        "tools": [{"type": "function", "function": as_json_schema(f)} for f in case["function"]],
        "temperature": 0,
        "max_tokens": 2048 if reasoning else 512,
        "parallel_tool_calls": True,
        "chat_template_kwargs": {"enable_thinking": reasoning},
    }
    try:
        message = post(f"{url}/v1/chat/completions", body)[1]["choices"][0]["message"]
        functions = [call["function"] for call in message.get("tool_calls") or []]
        calls = [(each["name"], json.loads(each["arguments"])) for each in functions]
    except (OSError, ValueError) as error:
        return False, False, str(error)
    text, accepted = message.get("content") or "", case.get("ground_truth") or []
    return pair_off(calls, accepted), pair_off(calls + calls_in_text(text), accepted), calls or text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("url")
    parser.add_argument("--reasoning", action="store_true", help="let the model think first")
    parser.add_argument("--streams", type=int, default=4, help="requests at once")
    options = parser.parse_args()
    cases = [json.loads(line) for line in options.cases.read_text("utf-8").splitlines() if line]
    verdicts: dict[str, list[tuple[bool, bool]]] = collections.defaultdict(list)
    with ThreadPoolExecutor(options.streams) as pool:
        results = pool.map(lambda case: play(options.url, case, options.reasoning), cases)
        for case, (right, with_text, reply) in zip(cases, results, strict=True):
            verdicts[case["id"].rsplit("_", 1)[0]].append((right, with_text))
            if not right:
                print(f"wrong: {case['id']}: {reply!r:.300}", flush=True)
    verdicts["all"] = [verdict for kind in verdicts.values() for verdict in kind]
    for kind, found in verdicts.items():
        given, written = map(sum, zip(*found, strict=True))
        print(f"{kind}: {given} of {len(found)} ({written} with the calls left in the text)")


if __name__ == "__main__":
    main()
