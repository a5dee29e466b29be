"""Keeps out all but the user's own page and programs. A preview is hostile code in the same browser."""

import hmac
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from agent.core.wording import _
from agent.service.errors import Forbidden, Unauthorized

_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; connect-src 'self'; "
    "frame-src http://localhost:*; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
SOCKET_PROTOCOL = "hutch"
"""A page can give a WebSocket no header, so it offers this protocol, and the token as a second one."""
_DATA_POLICY = "default-src 'none'; frame-ancestors 'none'; sandbox"
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Origin-Agent-Cluster": "?1",  # An app in an endless loop then does not freeze the page.
}


@dataclass(frozen=True, repr=False)
class Guard:
    port: int
    token: str

    @property
    def hosts(self) -> list[str]:
        port = "" if self.port == 80 else f":{self.port}"
        return [f"localhost{port}", f"127.0.0.1{port}", f"[::1]{port}"]

    def require_local(self, host: str | None, origin: str | None) -> None:
        """Another site's name may resolve to this machine, and another port of localhost is another origin."""
        if host not in self.hosts:
            raise Forbidden(_("The Host header must be one of {value}.", value=", ".join(self.hosts)))
        if origin not in (None, f"http://{host}"):
            raise Forbidden(_("The call comes from another origin. Only the service's own page may make it."))

    def require_token(self, authorization: str) -> None:
        scheme, __, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode(errors="replace"), self.token.encode()):
            raise Unauthorized(
                _(
                    "The token is missing or wrong. Open the URL that `hutch ui` printed, or send its token as "
                    "`Authorization: Bearer TOKEN`."
                )
            )

    def middleware(self) -> Middleware:
        @web.middleware
        async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
            self.require_local(request.headers.get("Host"), request.headers.get("Origin"))
            if _is_api(request):
                protocol, __, token = request.headers.get("Sec-WebSocket-Protocol", "").partition(",")
                offered = f"Bearer {token.strip()}" if protocol == SOCKET_PROTOCOL else ""
                self.require_token(request.headers.get("Authorization", offered))
            return await handler(request)

        return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers["Content-Security-Policy"] = _DATA_POLICY if _is_api(request) else _PAGE_POLICY


def _is_api(request: web.Request) -> bool:
    return request.path.startswith("/api/")
