"""The proxy's limits on a request's head, and its error responses."""

from http import HTTPStatus

from sandbox.egress.policy import ProxyError

HEAD_SECONDS = 30.0


def error_response(error: ProxyError, with_body: bool) -> bytes:
    body = f"{error}\n".encode()
    head = (
        f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\n"
        f"Content-Type: text/plain\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + (body if with_body else b"")
