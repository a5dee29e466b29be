"""The host's connections to a service that the user named, through their proxy and with their certificates."""

import httpx2

from agent.core.wording import _
from sandbox import proxy_for, tls_context


def connection_pool(url: httpx2.URL) -> tuple[httpx2.AsyncHTTPTransport, str]:
    """The pool, and words that name its proxy in an error's message. This blocks."""
    tls = tls_context()
    proxy = proxy_for(url.scheme, url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80))
    if not proxy:
        return httpx2.AsyncHTTPTransport(verify=tls, trust_env=False), ""
    through = httpx2.Proxy(proxy.url, ssl_context=tls if proxy.scheme == "https" else None)
    pool = httpx2.AsyncHTTPTransport(verify=tls, trust_env=False, proxy=through)
    return pool, _(" through the proxy {proxy}", proxy=proxy)
