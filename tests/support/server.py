"""Runs the built program as a user would, on loopback, with nothing of the developer's own."""

import http.client
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import openai

# Only a failing test waits this long, in seconds.
PATIENCE = 120


def program() -> str:
    return str(Path(os.environ["REPRISE_TEST_BUILD"]) / "bin" / "reprise")


def clean_environment(scratch: Path) -> dict[str, str]:
    own = {"HOME": str(scratch), "XDG_CACHE_HOME": str(scratch / "cache"), "HF_HUB_OFFLINE": "1"}
    # The tests are of the cpu backend, also on a machine with a GPU.
    no_gpu = {"CUDA_VISIBLE_DEVICES": "", "GGML_VK_VISIBLE_DEVICES": "", "GGML_METAL_DEVICES": "0"}
    return own | no_gpu


def set_flags(settings: dict[str, Any]) -> list[str]:
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def run(scratch: Path, *arguments: object, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Runs a command that ends by itself."""
    return subprocess.run(
        [program(), *map(str, arguments)],
        env=clean_environment(scratch),
        cwd=scratch,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
    )


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class Server:
    """`reprise serve` on a free port. Use it in a `with`, which stops it."""

    def __init__(
        self,
        model: object,
        scratch: Path,
        settings: dict[str, Any] | None = None,
        environment: dict[str, str] | None = None,
        wait_until_ready: bool = True,
        wrapper: Sequence[str] = (),
    ) -> None:
        self._expected_status = 0
        models = model if isinstance(model, list) else [] if model is None else [model]
        command = [*wrapper, program(), "serve", *map(str, models), "--port", "0"]
        self._log = scratch / "server.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command + set_flags(settings or {}),
                env=clean_environment(scratch) | (environment or {}),
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self.url = self.wait_for_log(r"listening on (http://\S+)")[1]
            if wait_until_ready:
                self.wait_for_log("ready: ")
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        self.address = urlsplit(self.url).netloc
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=(settings or {}).get("server.api_key", "none"),
            max_retries=0,
            timeout=PATIENCE,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exception: object) -> None:
        self.client.close()
        status = self.stop()
        assert status == self._expected_status, self.log()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def kill(self) -> None:
        self._expected_status = -signal.SIGKILL
        self.stop(signal.SIGKILL)

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], Any], seconds: float = PATIENCE) -> Any:
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log()
            time.sleep(0.01)
        return result

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        return self.wait_until(lambda: re.search(pattern, self.log()))

    def health(self) -> Any:
        return self.request("GET", "/health").json()

    def begin(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> http.client.HTTPConnection:
        """Sends a request, with `body` as JSON unless it is bytes, and leaves the reply unread."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE)
        connection.request(method, path, body, headers or {})
        return connection

    def request(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> Reply:
        connection = self.begin(method, path, body, headers)
        try:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def post(self, path: str, **body: Any) -> Any:
        """The JSON of a reply that must succeed."""
        reply = self.request("POST", path, body)
        assert reply.status == 200, reply.body
        return reply.json()
