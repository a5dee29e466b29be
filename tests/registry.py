"""A mock npm registry on loopback, served from threads so that both sync and async tests can use it."""

import base64
import hashlib
import io
import json
import ssl
import tarfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

ABBREVIATED = "application/vnd.npm.install-v1+json"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict[str, str]  # names in lower case


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    seconds: int = 0  # The body is spread over this time.


class MockRegistry:
    """`with MockRegistry() as r: r.publish("a", "1.0.0")`, then install from `r.url`.

    `requests` lists what arrived. `fail()` breaks the registry and `recover()` mends it. `routes` maps a decoded path
    to a fixed Reply. `tarball_url` decides where the metadata says a tarball is. `before_reply` can hold a
    request up.
    """

    def __init__(
        self, *, token: str | None = None, host: str = "127.0.0.1", prefix: str = "", tls: ssl.SSLContext | None = None
    ) -> None:
        self.authorization = f"Bearer {token}" if token else None
        self.requests: list[Request] = []
        self.routes: dict[str, Reply] = {}
        self.tarball_url: Callable[[str, str], str] = lambda name, version: self.url + _tarball_path(name, version)
        self.before_reply: Callable[[Request], object] = lambda _: None
        self._prefix = prefix
        self._packages: dict[str, dict[str, dict]] = {}
        self._fault: int | str | None = None
        self._faults_left: float = 0
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._server = _Server((host, 0), _Handler)
        self._server.registry = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}{prefix}"

    def __enter__(self) -> "MockRegistry":
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def publish(
        self, name: str, version: str = "1.0.0", files: dict[str, str | bytes] | None = None, **fields
    ) -> bytes:
        """Add a version as `latest` and return its tarball. `fields` (scripts, bin, ...) go into package.json."""
        manifest = {"name": name, "version": version, **{k: v for k, v in fields.items() if v is not None}}
        if isinstance(manifest.get("bin"), str):
            manifest["bin"] = {name.rpartition("/")[2]: manifest["bin"]}
        if files is None:
            files = {"index.js": f"module.exports = {json.dumps(f'{name}@{version}')};\n"}
        tarball = _pack({"package.json": json.dumps(manifest), **files})
        manifest["dist"] = {
            "shasum": hashlib.sha1(tarball).hexdigest(),
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode(),
        }
        if {"preinstall", "install", "postinstall"} & set(manifest.get("scripts", ())):
            manifest["hasInstallScript"] = True
        self._packages.setdefault(name, {})[version] = manifest
        self.routes[self._prefix + _tarball_path(name, version)] = Reply(body=tarball)
        return tarball

    def fail(self, how: int | str = 503, times: float = float("inf")) -> None:
        """Answer with a status, or "drop" the connection, "hang", or "truncate" the body."""
        self._fault, self._faults_left = how, times

    def recover(self) -> None:
        self._faults_left = 0

    def _receive(self, request: Request) -> int | str | None:
        with self._lock:
            self.requests.append(request)
            if self._stopped.is_set():
                return "drop"
            self._faults_left -= 1
            return self._fault if self._faults_left >= 0 else None

    def _reply(self, request: Request) -> Reply:
        if self.authorization and request.headers.get("authorization") != self.authorization:
            return Reply(401, json.dumps({"error": f"refused {request.headers.get('authorization')}"}).encode())
        if request.method not in ("GET", "HEAD"):
            return Reply(405)
        path = unquote(request.path.partition("?")[0])
        if path in self.routes:
            return self.routes[path]
        document = self._document(path, ABBREVIATED in request.headers.get("accept", ""))
        if document is None:
            return Reply(404, b'{"error":"Not found"}')
        body = json.dumps(document).encode()
        headers = {"ETag": f'"{hashlib.sha1(body).hexdigest()}"', "Content-Type": "application/json"}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Reply(304, headers=headers)
        return Reply(200, body, headers)

    def _document(self, path: str, abbreviated: bool) -> dict | None:
        if not path.startswith(self._prefix + "/"):
            return None
        name, wanted = path.removeprefix(self._prefix + "/"), None
        if name not in self._packages:
            name, _, wanted = name.rpartition("/")
        if name not in self._packages:
            return None
        versions = {
            version: {**manifest, "dist": {**manifest["dist"], "tarball": self.tarball_url(name, version)}}
            for version, manifest in self._packages[name].items()
        }
        latest = list(versions)[-1]
        if wanted is not None:
            return versions.get(latest if wanted == "latest" else wanted)
        # Long ago, so that pnpm's minimum release age lets every version through.
        published = "2020-01-01T00:00:00.000Z"
        dates = {"modified": published} if abbreviated else {"time": dict.fromkeys(["modified", *versions], published)}
        return {"name": name, "dist-tags": {"latest": latest}, "versions": versions, **dates}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    registry: MockRegistry


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(OSError):  # Clients may leave at any time.
            super().handle()

    def do_GET(self) -> None:
        registry = self.server.registry
        request = Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()})
        self.rfile.read(int(request.headers.get("content-length", 0)))
        fault = registry._receive(request)
        if fault == "hang":
            registry._stopped.wait()
        if fault in ("hang", "drop"):
            self.close_connection = True
            return
        registry.before_reply(request)
        reply = Reply(fault) if isinstance(fault, int) else registry._reply(request)
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if reply.headers.get("Connection") != "close":
            self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        if fault == "truncate":
            self.close_connection = True
        if reply.seconds:
            step = -(-len(reply.body) // reply.seconds)
            for at in range(0, len(reply.body), step):
                registry._stopped.wait(1)
                self.wfile.write(reply.body[at : at + step])
        elif self.command != "HEAD":
            self.wfile.write(reply.body[: len(reply.body) // 2] if fault == "truncate" else reply.body)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *_: object) -> None:
        """Tests read `requests` in place of a log."""


def _tarball_path(name: str, version: str) -> str:
    return f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"


def _pack(files: dict[str, str | bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(f"package/{path}")
            member.size, member.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()
