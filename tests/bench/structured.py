"""Decode speed with a JSON schema, as a share of the speed without, through the server.

Each round samples a reply under a schema, and a free one of as many tokens from the same cached
prompt. Drafting is off, since the two texts would profit from it differently. A time is a whole
request's, so it includes compiling the schema.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from serving import PROGRAM, post, serving, spread

RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "role": {"enum": ["admin", "editor", "reader"]},
        "tags": {"type": "array", "items": {"type": "string", "maxLength": 20}, "maxItems": 3},
    },
    "required": ["name", "age", "role", "tags"],
}
FIELDS = {f"field_{number}": {"type": ["integer", "boolean"]} for number in range(109)}
# No reply can end before its limit.
SCHEMAS: dict[str, dict[str, Any]] = {
    "records": {"type": "array", "items": RECORD, "minItems": 1000},
    "long string": {"type": "string", "minLength": 100000, "maxLength": 524288},
    "109 fields": {
        "type": "array",
        "items": {"type": "object", "properties": FIELDS},
        "minItems": 1000,
    },
    "any objects": {"type": "array", "items": {"type": "object"}, "minItems": 1000},
}


def seconds(url: str, tokens: int, seed: int, schema: dict[str, Any] | None) -> float:
    body: dict[str, Any] = {
        "messages": [{"role": "user", "content": "List many users of a web site, as JSON."}],
        "max_tokens": tokens,
        "temperature": 0.7,
        "seed": seed,
        "ignore_eos": True,
    }
    if schema is not None:
        described = {"name": "reply", "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": described}
    took, reply = post(f"{url}/v1/chat/completions", body)
    if reply["usage"]["completion_tokens"] != tokens:
        raise SystemExit(f"the reply ended early: {json.dumps(reply)}")
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with serving(options.program, options.model, "use.drafter=off", "use.tiers=[]") as url:
        seconds(url, 1, 0, {})  # Reads the prompt, and builds the vocabulary's index.
        for name, schema in SCHEMAS.items():
            speeds, shares = [], []
            for seed in range(options.rounds):
                order = [None, schema] if seed % 2 else [schema, None]
                took = {one is None: seconds(url, options.tokens, seed, one) for one in order}
                speeds.append(options.tokens / took[True])
                shares.append(took[True] / took[False])
            print(f"{name}: {spread(shares, 3)} of {spread(speeds, 1)} tokens/s")


if __name__ == "__main__":
    main()
