"""What the benchmarks share: servers of their own on loopback, timed requests, and summaries."""

import contextlib
import json
import signal
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "bin" / "reprise"

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _is_ready(url: str) -> bool:
    try:
        _DIRECT.open(f"{url}/health").close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def started(command: Sequence[object]) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Gives the URL and the process of a server that takes --port, once its /health answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [*map(str, command), "--port", str(port)], stdout=log, stderr=log
        )
        try:
            while not _is_ready(url):
                if process.poll() is not None:
                    log.seek(0)
                    raise SystemExit(log.read())
                time.sleep(0.005)
            yield url, process
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)  # The caller may have stopped it.
            process.wait()


@contextlib.contextmanager
def running(command: Sequence[object]) -> Iterator[str]:
    with started(command) as (url, _):
        yield url


def serving(program: Path, model: object, *settings: str) -> contextlib.AbstractContextManager[str]:
    return running([program, "serve", model, *(f"--set={setting}" for setting in settings)])


def get(url: str) -> str:
    with _DIRECT.open(url) as response:
        return str(response.read().decode())


def post(url: str, body: object) -> tuple[float, Any]:
    """The seconds that a request took, and its reply."""
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    start = time.perf_counter()
    with _DIRECT.open(request) as response:
        reply = json.load(response)
    return time.perf_counter() - start, reply


def spread(values: Sequence[float], digits: int) -> str:
    middle, least, most = statistics.median(values), min(values), max(values)
    return f"{middle:.{digits}f} ({least:.{digits}f} to {most:.{digits}f})"
