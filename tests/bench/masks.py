"""The time that a constraint takes for each token, with a real vocabulary and no model.

MODEL needs only a tokenizer, so llama.cpp's ggml-vocab-*.gguf files will do.
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

from structured import FIELDS, RECORD

CODE = Path(__file__).read_text()
WRITE = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "text": {"type": "string", "maxLength": 524288}},
}
TOOLS = [{"name": "write", "parameters": WRITE, "strict": True}]
CALL = json.dumps({"name": "write", "arguments": {"path": "a.py", "text": "print('a')\n" * 40}})
PEOPLE = [
    {"name": f"Ann Smith the {age}th", "age": age, "role": "editor", "tags": ["early riser", "new"]}
    for age in range(20, 26)
]
CASES: dict[str, dict[str, Any]] = {
    "records": {"schema": {"items": RECORD}, "texts": [json.dumps(PEOPLE, indent=2)]},
    "any JSON": {"schema": {}, "texts": [json.dumps(PEOPLE)]},
    "109 fields": {
        "schema": {"properties": FIELDS},
        "texts": [json.dumps(dict.fromkeys(FIELDS, 1))],
    },
    "formats": {
        "schema": {"items": {"prefixItems": [{"format": "uri"}, {"format": "date-time"}]}},
        "texts": [json.dumps([["https://example.com/docs/a?b=c", "2024-02-29T10:00:00Z"]] * 4)],
    },
    "code in a string": {"schema": WRITE, "texts": [json.dumps({"text": CODE[:1200]})]},
    "text and a call": {"tools": TOOLS, "texts": [f"{__doc__}<tool_call>\n{CALL}\n</tool_call>"]},
    "code in XML": {
        "format": "xml",
        "tools": TOOLS,
        "texts": [
            f"<tool_call>\n<function=write>\n<parameter=text>\n{CODE[:1200]}\n</parameter>\n"
            "</function>\n</tool_call>"
        ],
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    options = parser.parse_args()
    command = [options.build / "tests/bin/constrain", options.model]
    output = subprocess.check_output(command, input=json.dumps(list(CASES.values())).encode())
    for name, result in zip(CASES, json.loads(output), strict=True):
        if result.get("texts") != [True]:
            raise SystemExit(f"{name}: its text is not allowed")
        times = result["microseconds"]
        print(
            f"{name}: mean {statistics.mean(times):.0f} µs, median {statistics.median(times):.0f}, "
            f"most {max(times):.0f}, over {len(times)} tokens"
        )


if __name__ == "__main__":
    main()
