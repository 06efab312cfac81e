"""Redis, nginx and a slow link of a test's own, on loopback."""

import contextlib
import shutil
import socket
import subprocess
import threading
import time

import pytest

from support.server import PATIENCE


def installed(name):
    return (
        shutil.which(name)
        or shutil.which(name, path="/usr/sbin")
        or pytest.skip(f"{name} is not installed")
    )


class Service:
    """Use it in a `with`, which ends it."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder = folder

    def start(self):
        self.process = subprocess.Popen(list(map(str, self.command)), cwd=self.folder)
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return socket.create_connection(("127.0.0.1", self.port)).close()
            except ConnectionRefusedError:
                assert self.process.poll() is None and time.monotonic() < deadline
                time.sleep(0.01)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()


class Redis(Service):
    def __init__(self, folder, *options):
        super().__init__(folder)
        self.command = [installed("redis-server"), "--bind", "127.0.0.1", "--port", self.port]
        self.command += ["--save", "", "--loglevel", "warning", *options]
        self.url = f"redis://127.0.0.1:{self.port}"

    def ask(self, *words):
        command = [installed("redis-cli"), "-p", str(self.port), *words]
        return subprocess.check_output(command, text=True).split()


class SlowLink:
    """A way to a Redis on which requests take time. Use it in a `with`."""

    def __init__(self, redis, delay=0.0, bytes_per_second=float("inf")):
        self.delay, self.bytes_per_second = delay, bytes_per_second
        self._target = ("127.0.0.1", redis.port)
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.url = f"redis://127.0.0.1:{self._sockets[0].getsockname()[1]}"

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._sockets[0].accept()[0], socket.create_connection(self._target)
                self._sockets += [near, far]
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink, is_slow):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if is_slow:
                    time.sleep(self.delay + len(data) / self.bytes_per_second)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


class Nginx(Service):
    """Gives each request to the next server in turn."""

    def __init__(self, folder, servers):
        super().__init__(folder)
        scratch = "".join(
            f"{it}_temp_path .;" for it in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
              access_log off; {scratch}
              upstream reprise {{ {"".join(f"server {it.address};" for it in servers)} }}
              server {{
                listen 127.0.0.1:{self.port};
                location / {{
                  proxy_pass http://reprise;
                  proxy_http_version 1.1;
                  proxy_set_header Host $http_host;
                  proxy_buffering off;
                }}
              }}
            }}""")
        self.command = [installed("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        self.client = servers[0].client.with_options(base_url=f"http://127.0.0.1:{self.port}/v1")
