"""Runs a real coding agent through `reprise launch`, against a scripted model, and records it.

    unshare --map-root-user --net python -m support.agent_run claude FOLDER [--overflow]

It refuses to start where there is any network but loopback. The agent gets an empty home, and
talks to the server through a relay, which sets the model's next reply and keeps each exchange.
With --overflow the relay overstates the context, so that only an error can make the agent compact.
"""

import fcntl
import http.server
import importlib.metadata
import json
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import PIL.Image

from support.scripted import Script
from support.server import PATIENCE, Server, program
from support.tool_templates import call, think

CONTEXT = 98304
TASK = "Change the colour in notes.txt."
LAST_WORDS = "The colour is changed."
SUMMARY = "<summary>I have changed the colour, and read the numbers.</summary>"
MOST_ROUNDS = 12


class Claude:
    package, binary = "claude-agent-sdk", "claude_agent_sdk/_bundled/claude"
    arguments = ["-p", TASK, "--permission-mode", "acceptEdits"]

    def steps(self, work: Path) -> Iterator[str]:
        notes = str(work / "notes.txt")
        # It sends these back with a number for the string, and a default filled in.
        yield think("First I read it.") + call("Read", {"limit": "50", "file_path": notes})
        edit = {"new_string": "blue", "old_string": "red", "file_path": notes}
        yield "Now the edit.\n" + call("Edit", edit)
        yield call("Read", {"file_path": str(work / "paper.pdf")})
        yield call("ToolSearch", {"query": "select:NotebookEdit", "max_results": 1})
        for number in range(MOST_ROUNDS):
            yield call("Bash", {"command": f"cat numbers{number}.txt"})

    def is_compaction(self, request: Any) -> bool:
        return "<summary>" in json.dumps(request["messages"][-2:])


class Codex:
    package, binary = "openai-codex-cli-bin", "codex_cli_bin/bin/codex"
    arguments = ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write", TASK]

    def steps(self, work: Path) -> Iterator[str]:
        yield think("First I read it.") + call("exec_command", {"cmd": "cat notes.txt"})
        yield "Now the edit.\n" + call("exec_command", {"cmd": "sed -i s/red/blue/ notes.txt"})
        for number in range(MOST_ROUNDS):
            yield call("exec_command", {"cmd": f"cat numbers{number}.txt"})

    def is_compaction(self, request: Any) -> bool:
        return not request.get("tools")


AGENTS: dict[str, Claude | Codex] = {"claude": Claude(), "codex": Codex()}


class Relay(http.server.HTTPServer):
    def __init__(self, agent: Claude | Codex, work: Path, server: Server, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), RelayHandler)
        self.exchanges: list[dict[str, Any]] = []
        self._agent, self._steps = agent, agent.steps(work)
        self._server, self._script = server, script
        self._compacted = False
        self.overstates_context = False

    def relay(self, method: str, path: str, body: bytes) -> Any:
        request = json.loads(body or "null")
        kind = "other"
        if path.split("?")[0] in ("/v1/messages", "/v1/responses"):
            kind = self._choose_reply(request)
        reply = self._server.request(method, path, body or None)
        self._compacted |= kind == "compaction" and reply.status == 200
        if path == "/v1/models" and self.overstates_context:
            reply = reply._replace(body=reply.body.replace(b":%d" % CONTEXT, b":1000000"))
        exchange = {"kind": kind, "path": path, "request": request, "status": reply.status}
        self.exchanges.append(exchange | {"reply": reply.body.decode()})
        return reply

    def _choose_reply(self, request: Any) -> str:
        if self._compacted:
            self._script.say(LAST_WORDS)
            return "after"
        compacts = self._agent.is_compaction(request)
        self._script.say(SUMMARY if compacts else next(self._steps, "It never compacted."))
        return "compaction" if compacts else "turn"


class RelayHandler(http.server.BaseHTTPRequestHandler):
    server: Relay

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.relay(self.command, self.path, body)
        self.send_response_only(reply.status)
        self.send_header("Content-Type", reply.headers["Content-Type"])
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = answer


def require_only_loopback() -> None:
    """And brings that up, since a new namespace has it down."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this runs only in a network namespace that has nothing but loopback")
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def prepare(name: str, folder: Path) -> dict[str, str]:
    """Makes the agent's folders, and returns its whole environment."""
    for part in ("work", "home", "bin", "tmp"):
        (folder / part).mkdir()
    (folder / "work/notes.txt").write_text("The colour is red.\n")
    PIL.Image.new("1", (8, 8)).save(folder / "work/paper.pdf")
    for number in range(MOST_ROUNDS):
        (folder / f"work/numbers{number}.txt").write_text(f"{number:079}\n" * 110)
    agent = AGENTS[name]
    binary = importlib.metadata.distribution(agent.package).locate_file(agent.binary)
    (folder / "bin" / name).symlink_to(str(binary))
    path = f"{folder}/bin:/usr/bin:/bin"
    return {"HOME": f"{folder}/home", "TMPDIR": f"{folder}/tmp", "PATH": path}


def main(name: str, folder: Path, overflow: bool) -> None:
    require_only_loopback()
    environment = prepare(name, folder)
    script = Script(folder / "script")
    with Server(script.write_model("qwen35", context=CONTEXT), folder, script.settings) as server:
        relay = Relay(AGENTS[name], folder / "work", server, script)
        relay.overstates_context = overflow
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{relay.server_port}"
        result = subprocess.run(
            [program(), "launch", name, "--url", url, "--", *AGENTS[name].arguments],
            env=environment,
            cwd=folder / "work",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
    outcome = {"status": result.returncode, "stdout": result.stdout, "stderr": result.stderr}
    (folder / "run.json").write_text(json.dumps(outcome | {"exchanges": relay.exchanges}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), "--overflow" in sys.argv[3:])
