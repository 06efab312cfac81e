"""What the benchmarks of history compression share: a recorded run, and its requests."""

import argparse
import contextlib
import json
import subprocess
import tempfile
import urllib.error
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from serving import PROGRAM, post, started

DROP_MARK = "messages dropped to save context]"

Message = dict[str, Any]


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("conversation", type=Path, help='{"tools": [...], "messages": [...]}')
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, for every server")
    return parser


@dataclass
class Run:
    tools: list[Any]
    messages: list[Message]

    @staticmethod
    def read(path: Path) -> "Run":
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        return Run(document.get("tools", []), document["messages"])

    def replies(self) -> list[int]:
        """Where each turn's reply stands."""
        return [i for i, message in enumerate(self.messages) if message["role"] == "assistant"]

    def request(self, end: int | None = None) -> dict[str, Any]:
        return {"messages": self.messages[:end]} | ({"tools": self.tools} if self.tools else {})


@dataclass
class Client:
    url: str
    process: subprocess.Popen[bytes]

    def post(self, path: str, body: dict[str, Any]) -> Any:
        try:
            return post(self.url + path, body)[1]
        except urllib.error.HTTPError as error:
            raise SystemExit(f"{path} answered {error.code}: {error.read().decode()}") from None

    def tokens(self, request: dict[str, Any]) -> list[int]:
        return list(self.post("/tokenize", request)["tokens"])

    def count(self, text: str) -> int:
        return len(self.tokens({"content": text, "parse_special": False}))

    def prompt(self, request: dict[str, Any]) -> str:
        reply = self.post("/apply-template", request)
        for warning in reply.get("reprise", {}).get("warnings", []):
            if "compressor" in warning and "failed" in warning:
                raise SystemExit(warning)
        return str(reply["prompt"])


@contextlib.contextmanager
def serve(options: argparse.Namespace, profile: str, settings: Sequence[str]) -> Iterator[Client]:
    """With an empty disk tier."""
    with tempfile.TemporaryDirectory() as folder:
        own = [f"plugin.disk.path={folder}", "server.slots=1", *settings, *options.set]
        command = [options.program, "serve", options.model, f"--profile={profile}"]
        with started(command + [f"--set={each}" for each in own]) as (url, process):
            yield Client(url, process)
