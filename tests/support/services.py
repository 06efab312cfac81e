"""Redis and nginx of a test's own, on loopback."""

import shutil
import socket
import subprocess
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
