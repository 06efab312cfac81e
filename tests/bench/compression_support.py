"""What the benchmarks of history compression share: a server of their own, and a recorded run."""

import argparse
import contextlib
import http.client
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "bin" / "reprise"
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
    address: str

    def post(self, path: str, body: dict[str, Any]) -> Any:
        with contextlib.closing(http.client.HTTPConnection(self.address)) as connection:
            connection.request("POST", path, json.dumps(body).encode())
            response = connection.getresponse()
            reply = json.loads(response.read())
        if response.status != 200:
            raise SystemExit(f"{path} answered {response.status}: {reply}")
        return reply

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
        log = Path(folder) / "log"
        own = [f"plugin.disk.path={folder}/pages", "server.slots=1", *settings, *options.set]
        command = [options.program, "serve", options.model, "--port=0", f"--profile={profile}"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("REPRISE_")}
        with log.open("wb") as output:
            process = subprocess.Popen(
                command + [f"--set={each}" for each in own], stderr=output, env=environment
            )
        try:
            ready = re.compile(r"listening on http://(\S+).*ready: ", re.DOTALL)
            while not (found := ready.search(log.read_text(errors="replace"))):
                if process.poll() is not None:
                    raise SystemExit(log.read_text(errors="replace"))
                time.sleep(0.05)
            yield Client(found[1])
        finally:
            process.terminate()
            process.wait()
