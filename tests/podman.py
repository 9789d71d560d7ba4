"""Real podman with storage and settings of its own, and a loopback registry of busybox images."""

import gzip
import hashlib
import io
import json
import platform
import re
import socket
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.programs import need

# What podman needs on a host with no systemd, hybrid cgroups and low limits.
SETTINGS = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "{folder}/tmp"
"""
STORAGE = '[storage]\ndriver = "vfs"\nrunroot = "{folder}/run"\ngraphroot = "{folder}/graph"\n'
REGISTRIES = '[[registry]]\nlocation = "{address}"\ninsecure = true\n'
OCI = "application/vnd.oci.image"


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def layer(programs):
    """busybox, and these programs of the host's, with their libraries."""
    archive, busybox = io.BytesIO(), need("busybox")
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for program in (busybox, *map(need, programs)):
            tar.add(program, f"bin/{program.rpartition('/')[2]}")
            libraries = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
            for library in re.findall(r"/\S+", libraries):
                if library[1:] not in tar.getnames():
                    tar.add(library)
        for name in set(subprocess.check_output([busybox, "--list"], text=True).split()):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            if link.name not in tar.getnames():
                tar.addfile(link)
    return archive.getvalue()


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answer)
        self.address = f"127.0.0.1:{self.server_port}"
        self.content = {}
        self.broken = False

    def push(self, name, *, programs=(), **env):
        """Returns the image's digest."""
        files = layer(programs)
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": {
                "Env": ["PATH=/bin", *map("=".join, env.items())],
                "Entrypoint": ["false"],
                "User": "4321",
            },
            "rootfs": {"type": "layers", "diff_ids": [digest(files)]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": self._blob("config.v1+json", json.dumps(config).encode()),
            "layers": [self._blob("layer.v1.tar+gzip", gzip.compress(files, 1, mtime=0))],
        }
        text = json.dumps(manifest).encode()
        self.content[name] = self.content[digest(text)] = text
        return digest(text)

    def _blob(self, kind, data):
        self.content[digest(data)] = data
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        repository, _, last = self.path.removeprefix("/v2/").partition("/")
        wanted = last.rpartition("/")[2]
        found = self.server.content.get(wanted) or self.server.content.get(f"{repository}:{wanted}")
        unknown = b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'
        status, body = (200, found or b"{}") if found or not last else (404, unknown)
        self.send_response(500 if self.server.broken else status)
        self.send_header("Content-Type", f"{OCI}.manifest.v1+json" if found else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        if self.request.recv(1, socket.MSG_PEEK) == b"G":  # podman tries TLS first.
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def running(folder):
    need("podman")
    need("runc")
    with Registry() as registry, pytest.MonkeyPatch.context() as patch:
        files = {"": SETTINGS, "STORAGE_": STORAGE, "REGISTRIES_": REGISTRIES}
        for kind, text in files.items():
            file = folder / f"{kind.lower()}containers.conf"
            file.write_text(text.format(folder=folder, address=registry.address))
            patch.setenv(f"CONTAINERS_{kind}CONF", str(file))
        threading.Thread(target=registry.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()
            podman("rm", "--all", "--force", "--time=0")


def podman(*words):
    return subprocess.check_output([need("podman"), *words], text=True).split()
