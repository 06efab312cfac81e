"""A model hub on loopback. Like the public one, it redirects large files to a second server."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

REPOSITORY = "acme/tiny"


class Request(NamedTuple):
    server: str
    path: str
    authorization: str | None
    range: str | None

    def is_bounded(self):
        return bool(self.range) and not self.range.endswith("-")


def name_in(path):
    return re.sub(r"^(.*/resolve/[^/]+)?/", "", path)


def is_large(name):
    return name.endswith((".safetensors", ".gguf"))


def digest(name, data):
    if is_large(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class MockHub:
    """Serves `files` as REPOSITORY.

    `faults[name]` lists what goes wrong in the next downloads of that file: a status, one with its
    headers, "cut" (after half of what was asked), "flip", "long", "no range", or a function to call
    first. `faults["api"]` lists statuses for the API. As on the public hub, a wrong token is
    rejected even where none is needed, and a reply over `largest_reply` is refused.
    """

    def __init__(self, files):
        self.files = files
        self.commit = "a" * 40
        self.token = None
        self.faults = {}
        self.largest_reply = 50 * 10**9
        self.sent = 0  # bytes of large files
        self.edit_entry = lambda entry: entry
        self.requests = []
        self._servers = []
        self.url = self._start("hub")
        self.storage_url = self._start("storage")

    def _start(self, role):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def downloads(self):
        """The names that were asked for to their ends, in order."""
        asked = [r for r in self.requests if "/resolve/" in r.path and not r.is_bounded()]
        return [name_in(request.path) for request in asked]

    def next_fault(self, name):
        return self.faults[name].pop(0) if self.faults.get(name) else None

    def entry(self, name):
        data = self.files[name]
        entry = {"type": "file", "path": name, "size": len(data), "oid": digest("", data)}
        if is_large(name):
            entry["lfs"] = {"oid": digest(name, data), "size": len(data), "pointerSize": 134}
        return self.edit_entry(entry)


class Handler(BaseHTTPRequestHandler):
    PAGE = 3

    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", headers=None, length=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body) if length is None else length))
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):  # a client may have read enough
                self.wfile.write(body)

    def fail(self, fault):
        status, headers = fault if isinstance(fault, tuple) else (fault, {})
        self.reply(status, b"an error page", headers)

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        authorization = self.headers["Authorization"]
        hub.requests.append(
            Request(self.server.role, url.path, authorization, self.headers["Range"])
        )
        name = name_in(url.path)
        if self.server.role == "storage":
            self.send_file(name, {})
        elif authorization != (hub.token and f"Bearer {hub.token}"):
            self.reply(401)
        elif url.path.startswith("/api/") and (fault := hub.next_fault("api")):
            self.fail(fault)
        elif url.path.startswith(f"/api/models/{REPOSITORY}/tree/"):
            self.send_page(url.path, int(parse_qs(url.query).get("cursor", ["0"])[0]))
        elif re.fullmatch(f"/api/models/{REPOSITORY}/revision/[^/]+", url.path):
            self.reply(200, json.dumps({"id": REPOSITORY, "sha": hub.commit}).encode())
        elif url.path.startswith(f"/{REPOSITORY}/resolve/") and name in hub.files:
            self.resolve(name)
        else:
            self.reply(404)

    do_HEAD = do_GET

    def send_page(self, path, first):
        hub, end = self.server.hub, first + self.PAGE
        names = sorted(hub.files)
        link = {"Link": f'<{hub.url}{path}?cursor={end}>; rel="next"'} if end < len(names) else {}
        self.reply(200, json.dumps([hub.entry(name) for name in names[first:end]]).encode(), link)

    def resolve(self, name):
        hub = self.server.hub
        etag = f'"{digest(name, hub.files[name])}"'
        headers = {"X-Repo-Commit": hub.commit}
        if not is_large(name):
            return self.send_file(name, headers | {"ETag": etag})
        headers |= {"X-Linked-Etag": etag, "X-Linked-Size": str(len(hub.files[name]))}
        self.reply(302, b"Found", headers | {"Location": f"{hub.storage_url}/{name}"})

    def send_file(self, name, headers):
        hub = self.server.hub
        data, fault = hub.files[name], hub.next_fault(name)
        if callable(fault):
            fault()
        if isinstance(fault, int | tuple):
            return self.fail(fault)
        status = 200
        if self.headers["Range"] and fault != "no range":
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            last = min(int(last or len(data)), len(data) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
            status, data = 206, data[int(first) : last + 1]
        if len(data) > hub.largest_reply:
            return self.fail(400)
        hub.sent += len(data) * is_large(name)
        if fault == "cut":
            return self.reply(status, data[: len(data) // 2], headers, length=len(data))
        if fault == "flip":
            data = bytes([data[0] ^ 1]) + data[1:]
        self.reply(status, data + b"more" if fault == "long" else data, headers)
