"""A user's proxy on loopback. One port speaks HTTP and SOCKS5, and every host that it is asked for is 127.0.0.1."""

import base64
import os
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest


class MockProxy(socketserver.ThreadingTCPServer):
    """`seen` lists each connection as (protocol, host, login)."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.seen = []
        self.address = f"127.0.0.1:{self.server_address[1]}"


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with suppress(OSError, ValueError):
            first = self.rfile.read(1)
            port, answer, request = self._socks() if first == b"\x05" else self._http(first)
            with socket.create_connection(("127.0.0.1", port)) as far:
                self.wfile.write(answer)
                far.sendall(request)
                upload = threading.Thread(target=_copy, args=(self.request, far), daemon=True)
                upload.start()
                _copy(far, self.request)
                upload.join()

    def _sized(self):
        return self.rfile.read(int.from_bytes(self.rfile.read(1)))

    def _socks(self):
        login = ""
        if 2 in self._sized():
            self.wfile.write(b"\x05\x02")
            self.rfile.read(1)
            login = f"{self._sized().decode()}:{self._sized().decode()}"
            self.wfile.write(b"\x01\x00")
        else:
            self.wfile.write(b"\x05\x00")
        named = self.rfile.read(4).endswith(b"\x03")
        host = self._sized().decode() if named else socket.inet_ntoa(self.rfile.read(4))
        self.server.seen.append(("socks", host, login))
        return int.from_bytes(self.rfile.read(2)), b"\x05\x00\x00\x01" + bytes(6), b""

    def _http(self, first):
        method, target, _ = (first + self.rfile.readline()).decode().split()
        lines = iter(lambda: self.rfile.readline().decode().strip(), "")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        login = base64.b64decode(headers.pop("proxy-authorization", "").removeprefix("Basic ")).decode()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.server.seen.append(("http", url.hostname, login))
        if method == "CONNECT":
            return url.port, b"HTTP/1.1 200 OK\r\n\r\n", b""
        head = "".join(f"{name}: {value}\r\n" for name, value in (headers | {"connection": "close"}).items())
        return url.port, b"", f"{method} {url.path} HTTP/1.1\r\n{head}\r\n".encode()


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


@pytest.fixture
def host_proxy(monkeypatch):
    """A running proxy. No proxy variable is set, not even the developer's own."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with MockProxy() as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def private_tls(tmp_path):
    """A server's context for site.test and 127.0.0.1. Its certificate is `tmp_path / "ca"`."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out ca -subj /CN=test"
    names = "subjectAltName=DNS:site.test,IP:127.0.0.1"
    subprocess.run([*command.split(), "-addext", names], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca", tmp_path / "key")
    return context
