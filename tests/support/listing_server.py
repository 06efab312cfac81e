"""A server on loopback that lists the models that it is given, and answers each chat with "Hi"."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, text):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        self.answer(json.dumps({"data": self.server.models}))

    def do_POST(self):
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        choice = {"delta": {"content": "Hi"}, "finish_reason": "stop"}
        self.answer(f"data: {json.dumps({'choices': [choice]})}\n\n")


def entry(name, kind="chat", **more):
    return {"id": name, "kind": kind, "state": "unloaded", "context_length": 65536} | more


@contextlib.contextmanager
def listing_server(*models):
    """Yields the server, with its `url` and the bodies of its `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.models, server.requests = list(models), []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
